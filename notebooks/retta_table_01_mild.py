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
from tta.runs import HELD_OUT, Lab

lab = Lab.of("retta_table_01", globals())

# %% [markdown]
# ## The runs
#
# The paper's data is ImageNet-C. At `reduced` scale CIFAR-100-C stands in, with the entropy
# thresholds scaled to its class count and DeYO's 4 × 4 tiles to its images. EATA's Fisher term is
# then off. ReTTA has no public code, and the slides leave choices open. We average both added terms
# over the samples that DeYO keeps. "ReTTA, as printed" has [the slides' sign](chapter_notes) for
# the curvature in score matching, and "ReTTA, corrected" has that of Song et al.
#
# The main rows see whole streams of all fifteen corruptions. Two costly methods see less: TEA
# {cite}`yuan2024tea` one corruption of each family, and MEMO {cite}`zhang2022memo` a few batches.
# Two networks that other people trained follow: a ResNet-56, and the paper's own ResNet-50.

# %% tags=["runs"]
FOUR = ["gaussian_noise", "defocus_blur", "contrast", "jpeg_compression"]
imagenet = lab.benchmark("imagenet_c", "baseline")
if lab.as_in_book:
    imagenet = imagenet.replace(corruptions=FOUR)
whole, four, few = (lab.benchmark("mild", b) for b in ("baseline", "sweep", "few_batches"))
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
# ReTTA has a row for [each sign](chapter_notes) of one of its terms. The quoted rows are on other
# data and another network, so compare their order and not their level. The quoted AEA row is from
# AEA's own Table 9, which has another set-up.

# %% tags=["hide-input"]
rows = report.blocks(lab.records(runs))
paper: pd.DataFrame = report.published("retta", 1).rename(report.title)
report.accuracy_table(rows["whole"], paper.rename({"ReTTA": PRINTED}), whole)

# %% tags=["remove-input"]
as_printed, corrected = (report.margin(rows["whole"], r, "DeYO") for r in (PRINTED, CORRECTED))
between = report.margin(rows["whole"], PRINTED, CORRECTED)
report.checked(
    lab,
    f"""
    On our network ReTTA is a little ahead of DeYO with either sign: by {as_printed:points} as
    printed, and by {corrected:points} corrected. The corrected sign leaves score matching almost
    off, so that gain comes from TCC. We cannot tell the two rows apart ({between:points}), so these
    runs do not show that score matching adds to it.
    """,
    as_printed.sign == corrected.sign == 1,
    between.sign == 0,
    report.ssm_share(rows["whole"][CORRECTED]) < 0.01,
)

# %% tags=["remove-input"]
works = report.margin(rows["held out"], "DeYO", "Source")
report.checked(
    lab,
    f"""
    On the three corruptions that no table tests, DeYO leads Source by {works:points}, so this
    network passes the gate. That lead includes what batch statistics give with no learning. We
    checked it after ReTTA had run.
    """,
    works.sign > 0,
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
# ### A deeper network
#
# chenyaofo published this ResNet-56 for CIFAR-100. "DeYO + TCC" is ReTTA with no score matching.

# %% tags=["hide-input"]
report.accuracy_table(rows["resnet56"], benchmark=resnet56)

# %% tags=["remove-input"]
deeper, passed = rows["resnet56"], report.margin(rows["resnet56, held out"], "DeYO", "Source")
behind = {label: report.margin(deeper, label, "DeYO") for label in SIGNS}
report.checked(
    lab,
    f"""
    This network passes the gate too: on the held-out corruptions DeYO leads Source by
    {passed:points}. But here ReTTA is behind DeYO. Its margin is {behind[PRINTED]:points} as
    printed, and {behind[CORRECTED]:points} corrected. The corrected sign leaves score matching off,
    so that loss comes from TCC. All rows share one rate, and we tried no other.
    """,
    passed.sign > 0,
    *(margin.sign < 0 for margin in behind.values()),
    report.ssm_share(deeper[CORRECTED]) < 0.001,
)

# %% [markdown]
# ### The paper's own network
#
# This is the ResNet-50 on which the paper ran [its rule for λ₁](retta_figure_lambda1). Our streams
# are far shorter than its 50,000 images, and our batches are a quarter of its size. The first table
# has every ImageNet photograph that we could get, stored as JPEG like the released files.

# %% tags=["hide-input"]
report.accuracy_table(rows["as jpeg"], benchmark=as_jpeg)

# %% tags=["remove-input"]
longer = rows["as jpeg"]
without = {label: report.margin(longer, label, "DeYO + TCC") for label in SIGNS}
on_noise = (paper.loc["ReTTA"] - paper.loc["DeYO"])["gaussian_noise"]
report.checked(
    lab,
    f"""
    Here score matching costs accuracy. ReTTA's margin over DeYO + TCC is {without[PRINTED]:points}
    as printed, and {without[CORRECTED]:points} corrected. Most of that is lost on Gaussian noise,
    where the paper has ReTTA {on_noise:.1f} points ahead of DeYO. These streams are too short for
    [a verdict](verdict_rule): a term could slow the start of a stream, and still help by its end.
    """,
    *(margin.sign < 0 for margin in without.values()),
    *(m.only(["gaussian_noise"]).mean < m.mean for m in without.values()),
)

# %% [markdown]
# The next table has more corruptions and more rivals, but fewer images, and no JPEG step.

# %% tags=["hide-input"]
report.accuracy_table(rows["imagenet"], benchmark=imagenet)

# %% tags=["remove-input"]
shorter = report.margin(rows["imagenet"], CORRECTED, "DeYO")
report.checked(
    lab,
    f"On these shorter streams we cannot tell ReTTA from DeYO ({shorter:points}).",
    shorter.sign == 0,
)

# %% [markdown]
# ## The claims
#
# The primary part has all fifteen corruptions, and the sign as printed, since that is the paper's
# own formula. When we fixed that, we had seen both signs on four of the corruptions, and the
# corrected one on the start of all fifteen.

# %% tags=["hide-input"]
RIVALS = ("DeYO", "EATA", "TENT", "AEA")
parts = [("whole", label, rival) for label in SIGNS for rival in RIVALS]
parts += [(block, label, "DeYO") for block in ("resnet56", "as jpeg") for label in SIGNS]
parts += [("imagenet", CORRECTED, rival) for rival in RIVALS if rival in rows["imagenet"]]
names = {
    "whole": "Whole streams",
    "resnet56": "ResNet-56",
    "as jpeg": "The paper's network, longer streams",
    "imagenet": "The paper's network",
}
claims = []
for block, label, rival in parts:
    ours, theirs = report.margin(rows[block], label, rival), paper.loc["ReTTA"] - paper.loc[rival]
    gate = report.Gate.of(rows[block], rival, still="Source")
    text = f"{names[block]}: {label}, beats {rival}"
    claims.append(report.Claim(22, text, ours, theirs, gate=gate, primary=not claims))
trails, theirs = report.margin(rows["four"], "TENT", "TEA"), paper.loc["TENT"] - paper.loc["TEA"]
gate = report.Gate.of(rows["four"], "TENT", still="Source")
text = "On a shuffled stream, TEA trails TENT"
claims.append(report.Claim(23, text, trails, theirs, gate=gate, primary=True))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
shares = {label: 100 * report.ssm_share(rows["whole"][label]) for label in SIGNS}
quoted_lead = paper.loc["AEA", "mean"] - paper.loc["TENT", "mean"]
report.Prose(f"""
On our own network, score matching's part of the step is {shares[PRINTED]:.0f} % as long as
entropy's with the printed sign, and {shares[CORRECTED]:.1f} % with the corrected one. Where it is
near zero, a row is DeYO with TCC, and says nothing of the energy term.
[Table 3](retta_table_03_terms) has what the term adds on the other networks.

The paper's AEA row was not run beside its others. It is {report.signed(quoted_lead)} points from
the paper's TENT, while on our whole streams AEA's lead over TENT is
{report.margin(rows["whole"], "AEA", "TENT"):points}.
""")

# %% [markdown]
# All rows share one learning rate, and the losses differ in scale. [Head to head](head_to_head)
# gives each its own.

# %% tags=["remove-input"]
report.remake(lab)
