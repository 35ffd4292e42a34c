# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Table 6: the energy gap
#
# AEA rests on one observation: corrupted images have a higher energy than clean ones, and lowering
# the entropy does little about it. **How large is the gap, and what closes it?**
#
# $$
# \Delta = \overline{E(x_\text{corrupted})} - \overline{E(x_\text{clean})},
# \qquad E = -\ln \sum_k e^{z_k}
# $$ (energy-gap)
#
# Both means are taken under the model as it is at that moment, so adaptation can move either.

# %% tags=["parameters", "hide-cell"]
scale = "reduced"  # or "smoke", or "paper"
compute = False  # True computes missing records; the book only reads
fresh = False  # True recomputes every record
results = None  # None: the default folder for the scale
data = None
device = "auto"
precision = "auto"
jobs = None
images = None  # None, here and below: as the scale says
batch_size = None
corruptions = None
severity = None
seeds = None

# %% tags=["hide-cell"]
from tta import report
from tta.runs import Lab

lab = Lab.of("aea_table_06", globals())

# %% [markdown]
# The paper names neither the corruption nor the step. We take Gaussian noise, as its Figure 2 does,
# and average over the stream. Every tenth batch a *probe* passes the same test images through the
# model, once clean and once corrupted, without adapting. Source and BN never change, so one look
# at each is enough.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "curve")
once, throughout = cifar.probing("alignment", after=[0]), cifar.probing("alignment")
runs = {
    "Source": once.runs("source"),
    "BN": once.runs("bn"),
    "TENT": throughout.runs("tent"),
    "EM + SFEA": throughout.runs("aea", lcs_weight=0),
    "AEA": throughout.runs("aea"),
}

# %% [markdown]
# ## The result

# %% tags=["hide-input"]
records = lab.records(runs)
columns = {  # the probe's name, the paper's, and the header
    "clean_energy": ("energy_source", "Clean energy"),
    "energy": ("energy_target", "Corrupted energy"),
    "gap": ("energy_gap", "Gap"),
    "accuracy": ("accuracy", "Accuracy"),
    "entropy": ("entropy", "Entropy"),
}
frame = report.probed(records).rename(columns={name: c[1] for name, c in columns.items()})
frame = frame.melt(["row", "seed"], [header for _, header in columns.values()])
paper = report.published("aea", 6).rename(index=report.title, columns=dict(columns.values()))
notes = "Means over the stream. Energies and entropy are in nats, and accuracy in %."
setting = report.caption(records, "cifar10_c", "curve")
report.mean_table(frame, "variable", "value", notes, setting, paper, decimals=2)

# %% [markdown]
# Two things in the quoted rows need care.
#
# - Ten classes allow an entropy of at most $\ln 10 = 2.30$, so the paper's values cannot be means
#   per image. Only their order can be compared.
# - Its unadapted accuracy matches neither Source's on Gaussian noise nor Source's mean in its
#   Table 1, and is close to BN's on Gaussian noise. We infer that the row uses batch statistics,
#   and so measure the claims from BN. The inference is not certain: compare that row's energies
#   with our Source's.
#
# ## The claims


# %% tags=["hide-input"]
def claim(number: int, text: str, column: str, higher: str, lower: str) -> report.Claim:
    ours = report.margin(records, higher, lower, lambda record: record.probe(column))
    quoted = paper[columns[column][1]].rename({"Source": "BN"})
    theirs = None if column == "entropy" else quoted[higher] - quoted[lower]
    return report.Claim(number, text, ours, theirs)


def gap(higher: str, lower: str) -> report.Margin:
    return report.margin(records, higher, lower, lambda record: record.probe("gap"))


left = report.amount(records["TENT"], lambda record: record.probe("gap")) - gap("BN", "TENT")
theirs = 2 * paper.loc["TENT", "Gap"] - paper.loc["Source", "Gap"]
report.verdicts(
    lab.scale,
    report.Claim(7, "TENT leaves more of the gap than it closes (nats)", left, theirs),
    claim(7, "SFEA narrows the gap (nats)", "gap", "TENT", "EM + SFEA"),
    claim(7, "LCS narrows it further (nats)", "gap", "EM + SFEA", "AEA"),
    claim(8, "TENT raises accuracy (points)", "accuracy", "TENT", "BN"),
    claim(8, "SFEA raises it further (points)", "accuracy", "EM + SFEA", "TENT"),
    claim(8, "LCS raises it further (points)", "accuracy", "AEA", "EM + SFEA"),
    claim(8, "TENT lowers entropy (nats)", "entropy", "BN", "TENT"),
    claim(8, "SFEA lowers it further (nats)", "entropy", "TENT", "EM + SFEA"),
    claim(8, "LCS lowers it further (nats)", "entropy", "EM + SFEA", "AEA"),
)

# %% [markdown]
# A gap can close from either side: compare the first two columns. An update that suits the noise
# may also raise the energy of clean images, and equation {eq}`energy-gap` counts that as progress.

# %% tags=["remove-input"]
report.remake(lab)
