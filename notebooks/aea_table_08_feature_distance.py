# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 8: the feature distance
#
# AEA's losses see only logits. The paper argues that, with the classifier frozen, they must also
# bring the *features* of corrupted images to where those of clean ones lie. **Do they, and sooner
# than TENT?**
#
# With $\mu_k$ the mean feature of the images whose true class is $k$, the distance is
#
# $$
# d = \frac{1}{K} \sum_k \bigl\lVert \mu_k^\text{corrupted} - \mu_k^\text{clean} \bigr\rVert_2 .
# $$ (feature-distance)
#
# Only this measurement uses labels and clean images; the methods do not.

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
from tta.runs import Lab, Record

lab = Lab.of("aea_table_08", globals())

# %% [markdown]
# The runs are our ResNet-26's in [Table 6](aea_table_06_energy_gap). We add BN, which the paper
# leaves out, to show how much of the first drop is due to batch statistics alone.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "curve")
once, throughout = cifar.probing("alignment", after=[0]), cifar.probing("alignment")
runs = {
    "Source": once.runs("source"),
    "BN": once.runs("bn"),
    "TENT": throughout.runs("tent"),
    "AEA": throughout.runs("aea"),
}
gate_runs = {"TENT": cifar.runs("tent"), "BN": cifar.runs("bn")}
gate_runs["Source"] = lab.benchmark("cifar10_c", "baseline").runs("source")

# %% [markdown]
# ## The result
#
# Each column is a number of batches seen. The paper's column 0 is the source model for every
# method. Ours is each method before its first step, when it already uses batch statistics.

# %%
records = lab.records(runs)
frame, setting = report.probed(records), report.caption(records, cifar)
paper = report.published("aea", 8).rename(index=report.title, columns=int)
notes = "The distance d, averaged over seeds. Source and BN stay as in column 0."
report.mean_table(
    frame,
    "batches",
    "distance",
    notes,
    setting,
    paper,
    decimals=2,
    spread=False,
    title="Distance from the clean features, by batches seen",
)

# %% tags=["hide-input"]
axes = report.panels()
report.lines(axes, frame[frame.row != "Source"], "batches", "distance")
report.figure(
    axes, "The distance between clean and corrupted class means, batch by batch.", setting
)

# %% [markdown]
# ## The claims
#
# Features have no natural unit, and their scale differs between checkpoints. So the margins are
# percentages: by how much AEA's distance is below TENT's.

# %% tags=["hide-input"]
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")


def closer(after: int, primary: bool = False) -> report.Claim:
    def distance(record: Record) -> float:
        return record.probe("distance", after)

    tent, aea = (report.amount(records[label], distance) for label in ("TENT", "AEA"))
    ours = 100 * ((tent - aea) / tent)
    theirs = 100 * (1 - paper.loc["AEA", after] / paper.loc["TENT", after])
    text = f"After {after} batches, AEA's class means are closer to the clean ones than TENT's"
    return report.Claim(11, text, ours, theirs, unit="%", gate=gate, primary=primary)


report.verdicts(
    lab.scale,
    closer(40, primary=True),
    closer(150),
    unadapted=[(lab.records(gate_runs)["Source"], report.published("aea", 1).loc["source"])],
)

# %% [markdown]
# A smaller distance could also mean that all features have shrunk.
# [Figure 9](aea_figure_09_lcs) measures the classes' separation in a way that ignores scale.

# %% tags=["remove-input"]
report.remake(lab)
