# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 10: ImageNet-C, with fewer images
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
runs = {report.title(method): imagenet.runs(method) for method in ["source", "bn", "tent", "aea"]}
runs["SHOT"] = lab.benchmark("imagenet_c_in_ttab", "sweep").runs("shot")

# %% [markdown]
# ## The result


# %% tags=["hide-input"]
def on_first(count: int, rows: dict) -> dict:
    """The same rows, scored on the first `count` images of each stream."""
    return {label: [record.first(count) for record in row] for label, row in rows.items()}


rows, short = report.blocks(lab.records(runs)), lab.benchmark("imagenet_c_in_ttab_short")
start = min(imagenet.images, math.ceil(short.images / imagenet.batch_size) * imagenet.batch_size)
whole = rows["main"]
records = on_first(start, whole)
paper = report.published("aea", 10).rename(report.title)
report.error_table(records, paper, short)

# %% tags=["hide-input"]
lengths = [batches * imagenet.batch_size for batches in range(1, imagenet.batches)] or [start]
pair = {"AEA": whole["AEA"], "TENT": whole["TENT"]}
leads = [report.margin(on_first(length, pair), "AEA", "TENT") for length in lengths]
mean, half_width = np.array([(lead.mean, lead.half_width) for lead in leads]).T
axes = report.panels()
axes.plot(lengths, mean, color=report.colour("AEA"))
axes.fill_between(
    lengths, mean - half_width, mean + half_width, color=report.colour("AEA"), alpha=0.2
)
axes.axhline(0, color=report.colour("TENT"), linestyle=":")
axes.set(xlabel="Images seen, n", ylabel="Δ(n), in points of error")
report.figure(axes, "AEA's lead over TENT on the first n images, with its 95 % interval.")

# %% tags=["remove-input"]
early, in_all = (report.margin(part, "AEA", "TENT") for part in (records, whole))
report.checked(
    lab,
    f"""
    AEA leads TENT by {early:points} on the first {start:,} images, and by {in_all.text()} on all
    {imagenet.images:,}. So our lead is larger on the longer stream. The paper's is smaller on
    50,000 images than on 10,000, and these runs cannot say whether ours would be.
    """,
    0 < early.mean < in_all.mean,
)

# %% [markdown]
# ## The paper's other rivals
#
# As in Table 9, at `reduced` scale these run only on four corruptions of 1,000 photographs, which
# the network has probably trained on.

# %% tags=["hide-input"]
rivals = on_first(start, rows["rivals"])
report.error_table(rivals, paper, short)

# %% [markdown]
# ## The claims
#
# Both methods start as the same model, so {eq}`early-lead` must rise from zero before it can fall.
# A short stream may see only the rise, which then says nothing against the paper.

# %% tags=["hide-input"]
lead = paper - paper.loc["AEA"]
over_tent = report.beats(
    15,
    records,
    "AEA",
    "TENT",
    lead.loc["TENT"],
    still="BN",
    on="The start of ImageNet-C",
    primary=True,
)
wider = report.margin(whole, "AEA", "TENT", lambda r: r.first(start).accuracy - r.accuracy)
at_length = report.published("aea", 9)
theirs = lead.loc["TENT"] - (at_length.loc["tent"] - at_length.loc["aea"])
text = "AEA's lead over TENT is wider on the short stream than on the whole one"
report.verdicts(
    lab.scale,
    over_tent,
    report.beats(
        15, rivals, "AEA", "SHOT", lead.loc["SHOT"], still="BN", on="The start of ImageNet-C"
    ),
    report.Claim(15, text, wider, theirs, gate=over_tent.gate),
)

# %% tags=["remove-input"]
report.remake(lab)
