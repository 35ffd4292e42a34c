# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 7: the features, by t-SNE
#
# [Table 8](aea_table_08_feature_distance) reduces the features to one distance. **What do they look
# like after 30 batches?**
#
# t-SNE {cite}`maaten2008tsne` places points in a plane so that neighbours stay neighbours. It
# minimises
#
# $$
# \operatorname{KL}(P \,\Vert\, Q) = \sum_{i \ne j} P_{ij} \ln \frac{P_{ij}}{Q_{ij}},
# $$ (tsne-loss)
#
# where $P$ says which features are close and $Q$ which points are. Each method has an embedding of
# its own, which its clean and corrupted images share.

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

lab = Lab.of("aea_figure_07", globals())

# %% tags=["runs"]
picture, curve = lab.benchmark("cifar10_c", "picture"), lab.benchmark("cifar10_c", "curve")
before, early = (picture.probing("tsne", after=[batches], images=640) for batches in (0, 30))
runs = {
    "Source": before.runs("source"),
    "TENT": early.runs("tent"),
    "AEA": early.runs("aea"),
    "TENT, measured": curve.probing("alignment").runs("tent"),
    "AEA, measured": curve.probing("alignment").runs("aea"),
}
gate_runs = {"TENT": curve.runs("tent"), "BN": curve.runs("bn")}

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
drawn = {label: records[label] for label in ("Source", "TENT", "AEA")}
frame = report.probed(drawn)

# %% tags=["hide-input"]
import seaborn as sns

CIFAR_10 = ["airplane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
names = CIFAR_10 if picture.dataset == "cifar10" else [f"{digit}" for digit in range(10)]
hues = sns.color_palette("colorblind")
axes = report.panels(3, rows=2, height=2.6, sharex="col", sharey="col")
for column, (method, images) in zip(axes.T, frame.groupby("row", sort=False), strict=True):
    centres = images.groupby(["corrupted", "label"])[["x", "y"]].median()
    for corrupted, panel in enumerate(column):
        side = images[images.corrupted == corrupted]
        panel.scatter(side.x, side.y, 4, [hues[k] for k in side.label], linewidths=0, alpha=0.7)
        for k, (x, y) in centres.loc[corrupted].iterrows():
            if corrupted:
                panel.plot(*zip((x, y), centres.loc[0, k], strict=True), "k", linewidth=0.7)
            look = {"color": hues[k], "marker": "osD^v<>pPX"[k], "edgecolors": "k", "zorder": 3}
            panel.scatter(x, y, 36, label=names[k], linewidths=0.6, **look)
        panel.set(xticks=[], yticks=[], title=f"{method}, {'corrupted' if corrupted else 'clean'}")
report.figure(
    axes,
    "t-SNE of clean (top) and corrupted (bottom) features, coloured by true class; its axes have "
    "no unit. A large mark is a class's median point, and a line joins that to its place among the "
    "clean images.",
    report.caption(drawn, picture),
)

# %% [markdown]
# The paper's text says that AEA brings each corrupted class to its clean counterpart, and that TENT
# does not.
#
# ## The claims
#
# t-SNE keeps no distances, so the eye is a poor judge here. The verdict uses equation
# {eq}`feature-distance`, in the features' own space and after the same 30 batches.

# %% tags=["hide-input"]
closer = report.margin(
    records, "TENT, measured", "AEA, measured", lambda record: record.probe("distance", 30)
)
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
text = "After 30 batches, AEA's class means are closer to the clean ones than TENT's"
report.verdicts(lab.scale, report.Claim(11, text, closer, unit="feature units", gate=gate))

# %% tags=["remove-input"]
report.remake(lab)
