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
import numpy as np

from tta import report
from tta.runs import Lab

lab = Lab.of("aea_table_10", globals())

# %% [markdown]
# An online method cannot know where its stream will end. So these are the runs of
# [Table 9](aea_table_09_imagenet), scored on their first 10,000 images, in whole batches. At
# `reduced` scale a stream has fewer than that, and is scored whole.

# %% tags=["runs"]
imagenet = lab.benchmark("imagenet_c_in_ttab")
of_table_9 = lab.runs_of("aea_table_09")
runs = {label: of_table_9["main", label] for label in ["Source", "BN", "TENT", "AEA"]}
runs["SHOT"] = of_table_9["four", "SHOT"]

# %% [markdown]
# ## The result


# %%
def on_first(count: int, rows: dict) -> dict:
    """The same rows, scored on the first `count` images of each stream."""
    return {label: [record.first(count) for record in row] for label, row in rows.items()}


whole, short = lab.records(runs), lab.benchmark("imagenet_c_in_ttab_short")
start = min(imagenet.images, short.batches * imagenet.batch_size)
with_shot = report.common_part(on_first(start, whole))
records = on_first(start, {label: row for label, row in whole.items() if label != "SHOT"})
paper = report.published("aea", 10).rename(report.title)
report.error_table(records, paper, short)

# %% tags=["hide-input"]
step = imagenet.batch_size * max(1, imagenet.batches // 20)
lengths = [*range(step, imagenet.images, step), imagenet.images]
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
lead = paper - paper.loc["AEA"]
ours, thirds = report.margin(records, "AEA", "TENT"), report.thirds(records, "AEA", "TENT")
report.checked(
    lab,
    f"""
    On {start:,} images AEA leads TENT by {ours:points}, and the paper has
    {lead.loc["TENT", "mean"]:.1f} on 10,000. Our lead is still growing: it is
    {thirds["first"].text()} in the first third of the stream, and {thirds["last"].text()} in the
    last. The paper's falls again by 50,000 images, and these runs cannot say whether ours would.
    """,
    ours.sign > 0,
    (thirds["last"] - thirds["first"]).sign > 0,
)

# %% [markdown]
# ## SHOT
#
# The paper's closest rival here sees one corruption of each family.

# %% tags=["hide-input"]
report.error_table(with_shot, paper, short)

# %% [markdown]
# ## The claims
#
# The primary part is the lead over SHOT. That over TENT, and whether it is wider on the short
# stream, are judged only where there is a longer one: else it is the margin that Table 9 counts.

# %% tags=["hide-input"]
details = {"still": "BN", "on": "A short stream of ImageNet-C"}
claims = [report.beats(15, with_shot, "AEA", "SHOT", lead.loc["SHOT"], primary=True, **details)]
if start < imagenet.images:
    claims.append(report.beats(15, records, "AEA", "TENT", lead.loc["TENT"], **details))
    wider = report.margin(whole, "AEA", "TENT", lambda r: r.first(start).accuracy - r.accuracy)
    at_length = report.published("aea", 9)
    theirs = lead.loc["TENT"] - (at_length.loc["tent"] - at_length.loc["aea"])
    text = "AEA's lead over TENT is wider on the short stream than on the whole one"
    claims.append(report.Claim(15, text, wider, theirs, gate=claims[1].gate))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
