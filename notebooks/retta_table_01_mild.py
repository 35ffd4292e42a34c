# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Table 1: the mild stream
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
from tta.runs import FAMILIES, Lab

lab = Lab.of("retta_table_01", globals())

# %% [markdown]
# ## The runs
#
# ReTTA has no public code, so we run [the reading](retta_readings) of its formulas that gives the
# paper's Figure 2. "DeYO + TCC" is ReTTA with no score matching.
#
# The main table has the paper's ResNet-50. At `reduced` scale it sees four corruptions, on all of
# which the paper has ReTTA ahead of DeYO.
#
# Two CIFAR-100 networks stand in for the rest, with the entropy thresholds scaled to their class
# count, and EATA's Fisher term off. TEA {cite}`yuan2024tea` and MEMO {cite}`zhang2022memo` are
# costly, and see less.

# %% tags=["runs"]
FOUR = ["gaussian_noise", "defocus_blur", "contrast", "jpeg_compression"]
imagenet = lab.benchmark("imagenet_c", "baseline", corruptions=FOUR)
whole, four = lab.benchmark("mild", "baseline"), lab.benchmark("mild", "sweep")
few = lab.benchmark("mild", "sweep", images=320)
resnet56 = lab.benchmark("mild_resnet56", "sweep")
blocks = {
    "imagenet": (imagenet, ["source", "tent", "aea", "deyo", "retta"]),
    "whole": (whole, ["source", "tent", "eata", "sar", "aea", "deyo", "retta"]),
    "resnet56": (resnet56, ["source", "deyo", "retta"]),
    "four": (four, ["source", "tent", "tea"]),
    "few": (few, ["memo"]),
}
runs = {
    (block, report.title(method)): benchmark.runs(method)
    for block, (benchmark, methods) in blocks.items()
    for method in methods
}
for block in ("imagenet", "whole", "resnet56"):
    runs[block, "DeYO + TCC"] = blocks[block][0].runs("retta", ssm_weight=0)

# %% [markdown]
# ## The result
#
# The network is the paper's own. The quoted AEA row is from AEA's Table 9, which has
# [another set-up](chapter_notes).

# %%
rows = report.blocks(lab.records(runs))
paper = report.published("retta", 1).rename(report.title)
report.accuracy_table(rows["imagenet"], paper, imagenet)

# %% tags=["remove-input"]
PAIRS = [("ReTTA", "DeYO"), ("DeYO + TCC", "DeYO"), ("ReTTA", "DeYO + TCC")]
both, tcc, ssm = (report.margin(rows["imagenet"], *pair) for pair in PAIRS)
theirs = (paper.loc["ReTTA"] - paper.loc["DeYO"])[both.corruptions]
report.checked(
    lab,
    f"""
    **On the paper's network, we cannot tell ReTTA from DeYO.** Its margin is {both:points}, which
    excludes the paper's {theirs.mean():.2f} on these corruptions. TCC alone changes the accuracy by
    {tcc.text()}, and score matching on top of it by {ssm.text()}.

    Our streams have {imagenet.images:,} images against the paper's 50,000, and one seed. A term
    could slow the start of a stream, and still help by its end.
    """,
    both.sign == 0 and both.high < theirs.mean(),
)

# %% [markdown]
# ### Noise apart from the rest
#
# [Score matching has its full weight on noise](retta_figure_lambda1), so a gain should show there.

# %% tags=["hide-input"]
NETWORKS = {"imagenet": "ResNet-50", "whole": "Our ResNet-26", "resnet56": "ResNet-56"}
cells = {}
for block, network in NETWORKS.items():
    margins = {" over ".join(pair): report.margin(rows[block], *pair) for pair in PAIRS}
    names = blocks[block][0].corruptions
    noises = [name for name in names if name in FAMILIES["noise"]]
    for part, chosen in {"noise": noises, "the rest": set(names) - set(noises)}.items():
        if chosen:
            cells[f"{network}, {part}"] = {k: m.only(chosen) for k, m in margins.items()}
report.Table(
    pd.DataFrame(cells).T,
    "Points of accuracy, ± the 95 % interval. None is corrected for the number of comparisons.",
    title="What each term adds, on noise and on the other corruptions",
)

# %% [markdown]
# ## The stand-ins
#
# Our ResNet-26 sees all fifteen corruptions of CIFAR-100. The quoted rows are on other data and
# another network, so compare their order and not their level.

# %% tags=["hide-input"]
report.accuracy_table(rows["whole"], paper, whole)

# %% [markdown]
# chenyaofo published a deeper network for CIFAR-100, a ResNet-56.

# %% tags=["hide-input"]
report.accuracy_table(rows["resnet56"], benchmark=resnet56)

# %% tags=["remove-input"]
ours, deeper = (report.margin(rows[block], "ReTTA", "DeYO") for block in ("whole", "resnet56"))
added = [report.margin(rows[block], "ReTTA", "DeYO + TCC") for block in ("whole", "resnet56")]
NOISES = set(FAMILIES["noise"])
on_noise = [margin.only(NOISES & set(margin.corruptions)) for margin in added]
elsewhere = [margin.only(set(margin.corruptions) - NOISES) for margin in added]
report.checked(
    lab,
    f"""
    ReTTA's margin over DeYO is {ours:points} on our ResNet-26, and {deeper.text()} on the
    ResNet-56. **Those means hide a split.** On noise ReTTA beats DeYO with both networks, as the
    paper expects. Score matching's own part of that is clear on the ResNet-56
    ({on_noise[1].text()}), and not on ours ({on_noise[0].text()}). On the other corruptions it
    costs accuracy with both ({elsewhere[1].text()} and {elsewhere[0].text()}).
    """,
    all(margin.only(NOISES & set(margin.corruptions)).sign > 0 for margin in (ours, deeper)),
    [margin.sign for margin in on_noise] == [0, 1],
    all(margin.sign < 0 for margin in elsewhere),
)

# %% [markdown]
# A method whose filter kept nothing would only be BN under another name. For AEA this is the share
# that LCS counts.

# %% tags=["hide-input"]
kept = report.errors(rows["whole"]).dropna(subset="kept")
report.mean_table(
    kept,
    "corruption",
    "kept",
    "Samples that pass the filter, in %.",
    decimals=0,
    title="How much each filter keeps",
)

# %% [markdown]
# ### TEA
#
# TEA's loss has an energy term, and no entropy.

# %% tags=["hide-input"]
report.accuracy_table(rows["four"], paper, four)

# %% [markdown]
# ### MEMO
#
# Every method is scored again on just the images that MEMO saw. MEMO adapts to one image at a time
# and then forgets it, so length does not matter to it. The others get only five steps.

# %% tags=["hide-input"]
part = report.common_part(rows["whole"] | rows["few"])
report.accuracy_table(part, benchmark=few)

# %% [markdown]
# ## The claims
#
# Claim 22's primary part has the paper's own network. TEA ran only on a stand-in, so claim 23 is
# not tested.

# %% tags=["hide-input"]
rivals = {"imagenet": ["DeYO", "TENT", "AEA"], "whole": ["DeYO", "EATA"], "resnet56": ["DeYO"]}
claims = []
for block, network in NETWORKS.items():
    for rival in rivals[block]:
        details = {
            "still": "Source",
            "on": network,
            "primary": (block, rival) == ("imagenet", "DeYO"),
        }
        theirs = paper.loc["ReTTA"] - paper.loc[rival]
        claims.append(report.beats(22, rows[block], "ReTTA", rival, theirs, **details))
trails, theirs = report.margin(rows["four"], "TENT", "TEA"), paper.loc["TENT"] - paper.loc["TEA"]
gate = report.Gate.of(rows["four"], "TENT", still="Source")
text = "On a shuffled stream, TEA trails TENT"
claims.append(report.Claim(23, text, trails, theirs, gate=gate, primary=True))
report.verdicts(lab.scale, *claims)

# %% [markdown]
# All rows share one learning rate, and the losses differ in scale. [What helps?](what_helps)
# tunes DeYO with and without TCC.

# %% tags=["remove-input"]
report.remake(lab)
