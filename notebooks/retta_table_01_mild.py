# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Table 1: the mild stream
#
# Entropy minimisation makes a model sure. It does not make the test images *likely* under that
# model. Park et al. {cite}`park2025retta` add a term for each, on top of DeYO {cite}`lee2024deyo`:
#
# $$
# \mathcal{L} = \mathcal{L}_\text{EM} + \lambda_1 \mathcal{L}_\text{SSM}
#   + \lambda_2 \mathcal{L}_\text{TCC}
# $$ (retta-loss)
#
# [The chapter on ReTTA](chapter_retta) explains the terms. **Do they beat DeYO alone, on a shuffled
# stream?** The paper calls that stream *mild*.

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

lab = Lab.of("retta_table_01", globals())

# %% [markdown]
# ## The runs
#
# The paper's data is ImageNet-C. At `reduced` scale CIFAR-100-C stands in, with the entropy
# thresholds scaled to its class count and DeYO's 4 × 4 tiles to its images. EATA's Fisher term is
# then off. ReTTA has no public code, and the slides leave choices open. We take Song et al.'s sign
# for the Hessian term, and average both added terms over the samples that DeYO keeps.
#
# Every method sees the start of all fifteen streams. Five also see whole streams, and MEMO
# {cite}`zhang2022memo` and TEA {cite}`yuan2024tea`, which are costly, a few batches.

# %% tags=["runs"]
short, long, few = (lab.benchmark("mild", b) for b in ("short", "sweep", "costliest"))
imagenet = lab.benchmark("imagenet_c")
main = ["source", "tent", "deyo", "aea", "retta"]
blocks = {
    "short": (short, ["source", "tent", "eata", "sar", "deyo", "aea", "retta"]),
    "long": (long, main),
    "few": (few, ["memo", "tea"]),
    "imagenet": (imagenet, main),
    "again": (short.with_another_seed(), ["aea", "retta"]),
}
runs = {
    (block, report.title(method)): benchmark.runs(method)
    for block, (benchmark, methods) in blocks.items()
    for method in methods
}

# %% [markdown]
# ## The result
#
# The quoted rows are on other data and another network, so compare their order and not their level.
# The quoted AEA row is AEA's own Table 9, from another set-up: see [the notes](chapter_notes).

# %% tags=["hide-input"]
rows = report.blocks(lab.records(runs))
paper: pd.DataFrame = report.published("retta", 1).rename(report.title)
report.accuracy_table(rows["short"], paper, "mild")

# %% [markdown]
# A method whose filter kept nothing would only be BN under another name. For AEA this is the share
# that LCS counts.

# %% tags=["hide-input"]
kept = report.errors(rows["short"]).dropna(subset="kept")
report.mean_table(kept, "corruption", "kept", "Samples that pass the filter, in %.", decimals=0)

# %% [markdown]
# ### Whole streams

# %% tags=["hide-input"]
report.accuracy_table(rows["long"], benchmark="mild")

# %% [markdown]
# ### MEMO and TEA
#
# Every method is scored again on just the images that these two saw. At `reduced` scale that is
# five steps, too few to tell TEA from TENT. MEMO adapts to one image at a time and then forgets it,
# so length does not matter to it.

# %% tags=["hide-input"]
part = report.common_part(rows["short"] | rows["few"])
report.accuracy_table(part, benchmark="mild")

# %% [markdown]
# ### The paper's own network
#
# Here [ReTTA's rule](retta_figure_lambda1) keeps score matching far more often. But a thousand
# images of four corruptions give intervals wider than the paper's lead over DeYO.

# %% tags=["hide-input"]
report.accuracy_table(rows["imagenet"], benchmark="imagenet_c")

# %% [markdown]
# ## The claims
#
# Margins are points of accuracy.

# %% tags=["hide-input"]
mean, claims = paper["mean"], []
for block in ("short", "long", "imagenet"):
    for rival in (r for r in ("DeYO", "EATA", "TENT", "AEA") if r in rows[block]):
        ours, theirs = report.margin(rows[block], "ReTTA", rival), mean["ReTTA"] - mean[rival]
        claims.append(report.Claim(22, f"ReTTA beats {rival}", ours, theirs))
trails = report.margin(part, "TENT", "TEA")
claims.append(report.Claim(23, "TEA trails TENT", trails, mean["TENT"] - mean["TEA"]))
report.verdicts(lab.scale, *claims)

# %% [markdown]
# At the `reduced` scale ReTTA falls behind AEA, against the paper, whose AEA row was not run beside
# its others. Here are the two again, with another seed:

# %% tags=["hide-input"]
report.accuracy_table(rows["again"], benchmark="mild")

# %% tags=["remove-input"]
report.Prose(f"""
ReTTA's lead is then {report.margin(rows["again"], "ReTTA", "AEA")}. In the first table AEA leads
TENT by {report.margin(rows["short"], "AEA", "TENT")}, where the quoted rows give
{report.signed(mean["AEA"] - mean["TENT"])}.
""")

# %% [markdown]
# All rows share one learning rate, and the losses differ in scale. [Head to head](head_to_head)
# gives each its own.

# %% tags=["remove-input"]
report.remake(lab)
