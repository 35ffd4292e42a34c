# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Table 5: natural shifts
#
# Noise and blur are made by a program. This table has shifts that nobody programmed: paintings,
# toys and other renditions (ImageNet-R), newly gathered photographs (ImageNet-V2), and drawings
# (ImageNet-Sketch). **Does ReTTA beat DeYO on those?**
#
# ImageNet-R has only a set $C$ of 200 of ImageNet's classes, so the model chooses among them:
#
# $$
# p_k = \frac{e^{z_k}}{\sum_{j \in C} e^{z_j}} , \qquad k \in C
# $$ (among-classes)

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
import pandas as pd

from tta import report
from tta.runs import Lab

lab = Lab.of("retta_table_05", globals())

# %% [markdown]
# ## The runs
#
# The runs are defined at [`paper` scale](../guide/paper_scale), and we have not made them. We take
# the streams to be shuffled, and adapt on the 200 logits of ImageNet-R alone.

# %% tags=["runs"]
settings = {
    "ImageNet-R, ResNet-50 with GroupNorm": "imagenet_r_gn",
    "ImageNet-R, ViT-B": "imagenet_r_vit",
    "ImageNet-V2, ResNet-50": "imagenet_v2",
    "ImageNet-Sketch, ResNet-50": "imagenet_sketch",
}
methods = {
    "Source": ("source", {}),
    "DeYO": ("deyo", {}),
    "ReTTA": ("retta", {}),
}
benchmarks = {}
if lab.scale != "reduced":  # no small stand-in would be the same shift
    benchmarks = {setting: lab.benchmark(name) for setting, name in settings.items()}
runs = {
    (setting, label): benchmark.runs(method, **options)
    for setting, benchmark in benchmarks.items()
    for label, (method, options) in methods.items()
}

# %% [markdown]
# ## The result
#
# **At the book's `reduced` scale we could not run this table.** It needs the three sets, and a GPU
# for ReTTA on some 90,000 large images. So we quote the paper's values, and give no verdict.

# %%
published = report.published("retta", 5)["mean"].unstack("method").rename(columns=report.title)
order = [("imagenet_r", "resnet50_gn"), ("imagenet_r", "vit_base_16")]
order += [("imagenet_v2", "resnet50"), ("imagenet_sketch", "resnet50")]
quoted = published.loc[order, ["Source", "TENT", "EATA", "SAR", "DeYO", "ReTTA"]].set_axis(
    list(settings)
)
cells = quoted.add_suffix(" (quoted)")
rows = report.blocks(lab.records(runs))
if rows:
    ours = {setting: 100 - report.mean_errors(own)["mean"] for setting, own in rows.items()}
    cells = pd.DataFrame(ours).T.join(cells)
ran = " ".join(report.caption(rows[setting], benchmarks[setting]) for setting in rows)
notes = "Online accuracy in %."
report.Table(
    cells.rename_axis(columns=None),
    f"{notes} {ran}".strip(),
    folded=ran,
    title="Accuracy under natural shifts",
    formats={f"{name} (quoted)": "{}" for name in quoted},
)

# %% tags=["remove-input"]
lead = quoted.ReTTA - quoted.DeYO
report.Prose(f"""
The paper's leads over DeYO run from {lead.min():.2f} to {lead.max():.1f} points. On ImageNet-V2 it
has both methods a little below the unadapted model.
""")

# %% tags=["remove-input"]
report.Prose("To run it:\n\n    tta reproduce retta_table_05 --scale paper --data FOLDER")
