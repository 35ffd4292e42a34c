# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA on zoom and fog, by batch
#
# Of this figure, our copy of the slides keeps only two labels: "Zoom" and "Fog". **Its subject is
# our reading.** Those two corruptions give three quarters of ReTTA's published lead over DeYO under
# label shift with GroupNorm. A gain so uneven suggests that DeYO sometimes collapses there, and
# that ReTTA does not.
#
# **Does one of them fail in the course of the stream?** Each point covers the last 20 batches,
# in which the class changes about a dozen times:
#
# $$
# \text{accuracy}_t = \frac{\sum_{s = t - 19}^{t} \text{correct}_s}{\sum_{s = t - 19}^{t} |B_s|}
# $$ (recent-accuracy)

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

lab = Lab.of("retta_figure_zoom_fog", globals())

# %% [markdown]
# ## The runs
#
# The network is MEMO's, with GroupNorm, as in [Table 2](retta_table_02_label_shift).

# %% tags=["runs"]
stream = lab.benchmark("label_shift_gn_cifar10")
stream = stream.replace(corruptions=lab.corruptions or ["zoom_blur", "fog"])
runs = {report.title(name): stream.runs(name) for name in ["source", "tent", "deyo", "retta"]}

# %% [markdown]
# ## The result
#
# These are two streams under label shift. Classes differ in difficulty, and each seed meets them
# in another order. The lower panels remove that by subtracting Source on the same batches.

# %%
records = lab.records(runs)
frame, lead = report.by_batch(records, window=20), "Lead over Source (points)"
same_batch = frame.groupby(["corruption", "seed", "batches"]).accuracy
frame[lead] = frame.accuracy - same_batch.transform("first")
groups = frame.groupby("corruption", sort=False)
axes = report.panels(len(groups), rows=2, height=2.5, sharex=True, squeeze=False)
for (upper, lower), (corruption, part) in zip(axes.T, groups, strict=True):
    report.lines(upper, part, "batches", "accuracy")
    report.lines(lower, part, "batches", lead)
    upper.set_title(corruption.replace("_", " "))
report.figure(
    axes,
    "Online accuracy by batch under label shift, and each method's lead over Source.",
    report.caption(records, stream),
)

# %% tags=["hide-input"]
cells = {
    corruption.replace("_", " "): {
        f"{higher} over {lower}": report.margin(records, higher, lower).only([corruption])
        for higher, lower in (("DeYO", "Source"), ("ReTTA", "DeYO"))
    }
    for corruption in stream.corruptions
}
report.Table(
    pd.DataFrame(cells),
    "Points of accuracy over the stream, ± the 95 % interval.",
    title="Leads on zoom blur and fog",
)

# %% tags=["remove-input"]
lead = report.margin(records, "ReTTA", "DeYO")
report.checked(
    lab,
    f"""
    **On our network neither method fails.** None of the {len(records["DeYO"])} runs of each ends
    collapsed, and ReTTA cannot be told from DeYO ({lead:points}). So these streams cannot show
    whether ReTTA prevents a collapse. [Another page](retta_figure_collapse) has one that can.
    """,
    not any(run.collapsed for label in ("DeYO", "ReTTA") for run in records[label]),
    lead.sign == 0,
)

# %% [markdown]
# This page is our guess at a figure that we have not seen, so it gives no verdict on the paper.
# Nor does [Table 2](retta_table_02_label_shift), whose networks are analogues.

# %% tags=["remove-input"]
report.remake(lab)
