# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Table 10: ImageNet-C, with fewer images
#
# If AEA's merit is speed, its rivals catch up as a stream goes on. Its lead over the first $n$
# images,
#
# $$
# \Delta(n) = e_\text{TENT}(n) - e_\text{AEA}(n),
# $$ (early-lead)
#
# should then be larger for a small $n$. **Is it?**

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
import math

import numpy as np

from tta import report
from tta.runs import Lab

lab = Lab.of("aea_table_10", globals())

# %% [markdown]
# An online method cannot know where its stream will end. So these are the runs of
# [Table 9](aea_table_09_imagenet), scored on their start, in whole batches.

# %% tags=["runs"]
imagenet = lab.benchmark("imagenet_c_in_ttab")
methods = ["source", "bn", "tent", "shot", "conjugate_pl", "sar", "aea"]
runs = {report.title(method): imagenet.runs(method) for method in methods}

# %% [markdown]
# ## The result

# %% tags=["hide-input"]
whole, short = lab.records(runs), lab.benchmark("imagenet_c_in_ttab_short")
start = min(imagenet.images, math.ceil(short.images / imagenet.batch_size) * imagenet.batch_size)
records = {label: [record.first(start) for record in row] for label, row in whole.items()}
paper = report.published("aea", 10).rename(report.title)
report.error_table(records, paper, "imagenet_c_in_ttab_short")

# %% tags=["hide-input"]
lengths = [batches * imagenet.batch_size for batches in range(1, imagenet.batches)] or [start]
leads = [report.margin(whole, "AEA", "TENT", lambda r, n=n: r.first(n).accuracy) for n in lengths]
mean, half_width = np.array([(lead.mean, lead.half_width) for lead in leads]).T
axes = report.panels()
axes.plot(lengths, mean, color=report.colour("AEA"))
axes.fill_between(
    lengths, mean - half_width, mean + half_width, color=report.colour("AEA"), alpha=0.2
)
axes.axhline(0, color=report.colour("TENT"), linestyle=":")
axes.set(xlabel="Images seen, n", ylabel="Δ(n), in points of error")
report.figure(axes, "AEA's lead over TENT on the first n images, with its 95 % interval.")

# %% [markdown]
# ## The claims
#
# Margins are points of error. A stream is too short if neither of the two methods compared differs
# clearly from BN, which learns nothing.
#
# Both methods start as the same model, so {eq}`early-lead` must rise from zero before it can fall.
# The paper compares 10,000 images with 50,000. A whole stream that is shorter than its short one
# cannot test that, whichever way the lead moves.

# %% tags=["hide-input"]
lead = paper["mean"] - paper.loc["AEA", "mean"]
claims = [
    report.beats(15, records, "AEA", rival, lead[rival], still="BN") for rival in ("SHOT", "TENT")
]
wider = report.margin(whole, "AEA", "TENT", lambda r: r.first(start).accuracy - r.accuracy)
at_length = report.published("aea", 9)["mean"]
theirs = lead["TENT"] - (at_length["tent"] - at_length["aea"])
text = "Its lead over TENT is wider than on the whole stream"
too_short = claims[1].too_short or imagenet.images <= 10_000
report.verdicts(lab.scale, *claims, report.Claim(15, text, wider, theirs, too_short))

# %% tags=["remove-input"]
report.remake(lab)
