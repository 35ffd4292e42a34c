# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 9: with and without LCS
#
# SFEA lowers the energy by raising logits, right or wrong. The paper adds LCS to keep the classes
# apart on the way down. **Are they better separated with it?**
#
# The paper answers by eye. We also take the *silhouette* of the corrupted images' features. If $a$
# is a feature's mean distance to the others of its true class, and $b$ that to the nearest other
# class, it is
#
# $$
# s = \overline{(b - a) / \max(a, b)} ,
# $$ (silhouette)
#
# which is 1 for tight, distant classes and about 0 for mixed ones, whatever the features' scale.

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

lab = Lab.of("aea_figure_09", globals())

# %% tags=["runs"]
picture, curve = lab.benchmark("cifar10_c", "picture"), lab.benchmark("cifar10_c", "curve")
before, early = (picture.probing("two_logits", [batches], images=2048) for batches in (0, 30))
runs = {
    "Source, early": before.runs("source"),
    "EM + SFEA, early": early.runs("aea", lcs_weight=0),
    "AEA, early": early.runs("aea"),
    "TENT": curve.probing("alignment").runs("tent"),
    "EM + SFEA": curve.probing("alignment").runs("aea", lcs_weight=0),
    "AEA": curve.probing("alignment").runs("aea"),
}
gate_runs = {"TENT": curve.runs("tent"), "BN": curve.runs("bn")}

# %% [markdown]
# ## The result
#
# As in [Figure 1](aea_figure_01_overview), class 0 is aeroplanes and class 1 is cars.

# %%
records = lab.records(runs)
clouds = {label: records[f"{label}, early"] for label in ("Source", "EM + SFEA", "AEA")}
report.figure(
    report.logit_clouds(report.probed(clouds)),
    "Images by two logits and energy: unadapted, and after 30 batches without and with LCS. Clean "
    "images are light grey; class 0 has circles and class 1 triangles.",
    report.caption(clouds, picture),
)

# %% tags=["hide-input"]
frame = report.probed(clouds)
axes = report.panels(3, height=2.8, sharex=True, sharey=True)
for panel, (method, images) in zip(axes, frame.groupby("row", sort=False), strict=True):
    for (corrupted, label), part in images.groupby(["corrupted", "label"]):
        hue = ["#0072B2", "#D55E00"][label] if corrupted else report.colour("clean")
        name = f"Class {label}, corrupted" if corrupted else "Clean"
        panel.scatter(part.logit_0, part.logit_1, 7, hue, "o^"[label], linewidths=0, label=name)
    panel.set(title=method, xlabel="Logit 0", ylabel="Logit 1")
    panel.label_outer()
report.figure(
    axes,
    "The same images from above, where the directions of the two classes show.",
    report.caption(clouds, picture),
)

# %% tags=["hide-input"]
curves = {label: records[label] for label in ("TENT", "EM + SFEA", "AEA")}
axes = report.panels()
report.lines(axes, report.probed(curves), "batches", "silhouette")
report.figure(
    axes,
    "Separation of all ten classes, batch by batch.",
    report.caption(curves, curve),
)

# %% [markdown]
# ## The claims

# %% tags=["hide-input"]
soon = report.margin(curves, "AEA", "EM + SFEA", lambda record: record.probe("silhouette", 30))
overall = report.margin(curves, "AEA", "EM + SFEA", lambda record: record.probe("silhouette"))
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
details = {"unit": "silhouette", "gate": gate}
report.verdicts(
    lab.scale,
    report.Claim(11, "After 30 batches, the classes lie further apart with LCS", soon, **details),
    report.Claim(11, "Over the stream, the classes lie further apart with LCS", overall, **details),
)

# %% tags=["remove-input"]
report.remake(lab)
