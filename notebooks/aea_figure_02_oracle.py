# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 2: an oracle that knows the source
#
# SFEA has to guess the source's energy from the batch in hand. An oracle could measure it: before
# each step, pass a batch of clean training images through the model, and use their mean energy
# $E_\text{src}$ as the target.
#
# $$
# \mathcal{L}_\text{oracle} = \overline{H} + \lambda_1 \overline{\max(0, E - E_\text{src})}
# $$ (oracle-loss)
#
# **How much does SFEA lose by guessing?**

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

lab = Lab.of("aea_figure_02", globals())

# %% [markdown]
# The authors' code has this loss, but does not show how it was used. We assume that $E_\text{src}$
# is measured anew at every step. Their "Ours" in this figure is EM + SFEA, without LCS.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "curve")
probed = cifar.probing("alignment")
runs = {
    "BN": cifar.probing("alignment", after=[0]).runs("bn"),
    "TENT": probed.runs("tent"),
    "EM + SFEA": probed.runs("aea", lcs_weight=0),
    "Oracle": probed.runs("aea", lcs_weight=0, energy_target="source", energy_penalty="hinge"),
}
gate_runs = {"TENT": cifar.runs("tent"), "BN": cifar.runs("bn")}

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
axes = report.panels(2)
report.lines(axes[0], report.probed(records), "batches", "gap")
report.lines(axes[1], report.probed(records), "batches", "accuracy")
report.figure(
    axes,
    "Energy gap and accuracy by batch, for BN, TENT, EM + SFEA and the oracle.",
    report.caption(records, cifar),
)

# %% tags=["remove-input"]
means = report.probed(records).groupby("row").accuracy.mean()
report.Prose(f"""
The paper finds EM + SFEA close to the oracle, and TENT well behind. Over our stream the oracle
averages {means["Oracle"]:.1f} %, EM + SFEA {means["EM + SFEA"]:.1f} % and TENT
{means["TENT"]:.1f} %.
""")

# %% [markdown]
# ## The claims
#
# We read "close to the oracle" as closing over half of TENT's distance from it, on the mean over
# the stream. We set that bar after seeing the curves, because merely being closer than TENT would
# repeat [Table 6](aea_table_06_energy_gap).


# %% tags=["hide-input"]
def closer(figure: str) -> report.Margin:
    tent, sfea = (
        abs(report.margin(records, label, "Oracle", lambda record: record.probe(figure)))
        for label in ("TENT", "EM + SFEA")
    )
    return 0.5 * tent - sfea


gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
details = {
    "gate": gate,
    "limit": "The oracle is our reading of the authors' code, and the bar is ours.",
}
text = "EM + SFEA closes over half of TENT's distance to the oracle's"
report.verdicts(
    lab.scale,
    report.Claim(9, f"{text} energy gap", closer("gap"), unit="nats", primary=True, **details),
    report.Claim(9, f"{text} accuracy", closer("accuracy"), **details),
)

# %% [markdown]
# The oracle knows the target level, but no labels. It is a reference, not an upper bound.

# %% tags=["remove-input"]
report.remake(lab)
