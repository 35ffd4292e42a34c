# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Zoom and fog, by batch
#
# Of this figure, our copy of the slides keeps only two labels: "Zoom" and "Fog". **Its subject is
# our reading.** Those two corruptions give three quarters of ReTTA's published lead over DeYO under
# label shift with GroupNorm. A gain so uneven suggests that DeYO sometimes collapses there, and
# that ReTTA does not.
#
# **Does one of them fail in the course of the stream?** Each point covers the last 20 batches,
# about a dozen classes:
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
from tta import report
from tta.runs import Lab

lab = Lab.of("retta_figure_zoom_fog", globals())

# %% tags=["runs"]
stream = lab.benchmark("label_shift_gn", "zoom_fog")
runs = {report.title(name): stream.runs(name) for name in ["source", "tent", "deyo", "retta"]}

# %% [markdown]
# ## The result
#
# Classes differ in difficulty, and each seed meets them in another order. The lower panels remove
# that by subtracting Source on the same batches.

# %% tags=["hide-input"]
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
    report.caption(records, "label_shift_gn", "zoom_fog"),
)

# %% tags=["remove-input"]
lost = [f"{label} {sum(run.collapsed for run in row)}" for label, row in records.items()]
report.Prose(f"""
Of each method's {len(records["Source"])} runs, so many end collapsed onto one class:
{", ".join(lost)}. ReTTA's published lead would need it to survive where DeYO does not.
""")

# %% [markdown]
# ## The claims
#
# Margins are points of accuracy over the whole stream.

# %% tags=["hide-input"]
paper, claims = report.published("retta", 2).loc["resnet50_gn"], []
for corruption in stream.corruptions:
    pair = {
        k: [r for r in row if r.run.shift.corruption == corruption] for k, row in records.items()
    }
    theirs = (paper.loc["retta"] - paper.loc["deyo"]).get(corruption)
    text = f"ReTTA beats DeYO on {corruption.replace('_', ' ')}"
    claims.append(report.Claim(24, text, report.margin(pair, "ReTTA", "DeYO"), theirs))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
