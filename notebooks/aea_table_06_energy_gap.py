# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 6: the energy gap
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
# model, once clean and once corrupted, without adapting. Source and BN never change, so one probe
# of each is enough.

# %% tags=["runs"]
THEIRS, OURS = "AEA's ResNet-20", "Our ResNet-26"
networks = {
    THEIRS: lab.benchmark("cifar10_c_resnet20", "curve"),
    OURS: lab.benchmark("cifar10_c", "curve"),
}
runs, gate_runs = {}, {}
for network, cifar in networks.items():
    once, throughout = cifar.probing("alignment", after=[0]), cifar.probing("alignment")
    runs[network, "Source"] = once.runs("source")
    runs[network, "BN"] = once.runs("bn")
    runs[network, "TENT"] = throughout.runs("tent")
    runs[network, "EM + SFEA"] = throughout.runs("aea", lcs_weight=0)
    runs[network, "AEA"] = throughout.runs("aea")
    gate_runs |= {(network, "BN"): cifar.runs("bn"), (network, "TENT"): cifar.runs("tent")}
    gate_runs[network, "Source"] = lab.benchmark(cifar.name, "baseline").runs("source")

# %% [markdown]
# ## The result
#
# First comes the ResNet-20 that AEA's authors published, and then our ResNet-26.

# %% tags=["hide-cell"]
rows = report.blocks(lab.records(runs))
columns = {  # the probe's name, the paper's, and the header
    "clean_energy": ("energy_source", "Clean energy"),
    "energy": ("energy_target", "Corrupted energy"),
    "gap": ("energy_gap", "Gap"),
    "accuracy": ("accuracy", "Accuracy"),
    "entropy": ("entropy", "Entropy"),
}
headers = {name: header for name, (_, header) in columns.items()}
paper = report.published("aea", 6).rename(index=report.title, columns=dict(columns.values()))


# %%
def table(network: str) -> report.Table:
    frame = report.probed(rows[network]).rename(columns=headers)
    return report.mean_table(
        frame.melt(["row", "seed"], list(headers.values())),
        "variable",
        "value",
        "Means over the stream. Energies and entropy are in nats, and accuracy in %.",
        report.caption(rows[network], networks[network]),
        paper,
        decimals=2,
        title=f"The energy gap on {network.replace('Our', 'our')}, with entropy and accuracy",
    )


table(THEIRS)

# %%
table(OURS)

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
#
# Each margin is a mean over the stream. The paper's entropies give a direction only. Whether TENT
# "hardly narrows" the gap depends on which row the paper starts from, so that gets no verdict.

# %% tags=["hide-input"]
baselines = report.blocks(lab.records(gate_runs))
PARTS = {  # the claim, the probe's figure, and the rows with the higher and the lower value
    "adding SFEA narrows the energy gap": (7, "gap", "TENT", "EM + SFEA"),
    "adding LCS narrows the energy gap": (7, "gap", "EM + SFEA", "AEA"),
    "adding SFEA raises the probes' accuracy": (8, "accuracy", "EM + SFEA", "TENT"),
    "adding LCS raises the probes' accuracy": (8, "accuracy", "AEA", "EM + SFEA"),
    "adding SFEA lowers the entropy": (8, "entropy", "TENT", "EM + SFEA"),
    "adding LCS lowers the entropy": (8, "entropy", "EM + SFEA", "AEA"),
}
PRIMARY = ["adding SFEA narrows the energy gap", "adding SFEA raises the probes' accuracy"]


def claim(network: str, text: str) -> report.Claim:
    number, figure, higher, lower = PARTS[text]
    quoted = paper[headers[figure]]
    return report.Claim(
        number,
        f"{network}: {text}",
        report.margin(rows[network], higher, lower, lambda record: record.probe(figure)),
        None if figure == "entropy" else quoted[higher] - quoted[lower],
        unit="points" if figure == "accuracy" else "nats",
        gate=report.Gate.of(baselines[network], "TENT", still="BN"),
        primary=network == THEIRS and text in PRIMARY,
        limit="The corruption is our guess.",
    )


source = report.published("aea", 1).loc["source"]
report.verdicts(
    lab.scale,
    *(claim(network, text) for network in networks for text in PARTS),
    unadapted=[(own["Source"], source) for own in baselines.values()],
)

# %% [markdown]
# A gap can close from either side: compare the first two columns. An update that suits the noise
# may also raise the energy of clean images, and equation {eq}`energy-gap` counts that as progress.

# %% tags=["remove-input"]
report.remake(lab)
