# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 2: CIFAR-100-C
#
# With a hundred classes, the paper's model gets most corrupted images wrong. A method that learns
# from its own predictions must now learn from many mistakes. **Does AEA keep its lead?**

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

lab = Lab.of("aea_table_02", globals())

# %% [markdown]
# The loss is that of [Table 1](aea_table_01_cifar10), with one change. LCS counts a sample if its
# confidence reaches $C_0$, and weighs it by
#
# $$
# w = \exp\bigl(\max_k p_k - C_0\bigr).
# $$ (lcs-weight)
#
# Confidence is lower with more classes, and the paper lowers $C_0$ to 0.66. The library does the
# same from the class count, and the runs are written just as for CIFAR-10. The rows EATA\* and
# SAR\* are ours. Their thresholds are scaled to the class count, and SAR\* has a working reset.

# %% tags=["runs"]
cifar, baseline = lab.benchmark("cifar100_c"), lab.benchmark("cifar100_c", "baseline")
rivals = ["t3a", "note", "conjugate_pl", "eata", "sar"]
our_runs = {
    **{report.title(name): cifar.runs(name) for name in ["source", "bn", "tent", "shot"]},
    **{report.title(name): baseline.runs(name) for name in rivals},
    "EATA*": baseline.runs("eata", protocol="standard", optimizer="nesterov"),
    "SAR*": baseline.runs("sar", protocol="standard"),
    "TTT": lab.benchmark("cifar100_c", "sweep", images=2560).runs("ttt"),
    "TEA": lab.benchmark("cifar100_c", "sweep").runs("tea"),
    "EM + SFEA": cifar.runs("aea", lcs_weight=0),
    "AEA": cifar.runs("aea"),
}
resnet56 = lab.benchmark("cifar100_c_resnet56", "baseline")
resnet56_runs = {
    **{report.title(name): resnet56.runs(name) for name in ["source", "bn", "tent"]},
    "EM + SFEA": resnet56.runs("aea", lcs_weight=0),
    "AEA": resnet56.runs("aea"),
}
runs = {("ours", label): row for label, row in our_runs.items()}
runs |= {("ResNet-56", label): row for label, row in resnet56_runs.items()}
contenders = {"AEA": ("aea", {}), "TENT": ("tent", {})}
tuned = lab.tuning(resnet56, contenders, start=(3e-4, 0.03)).runs_on(resnet56)
runs |= {("tuned", label): row for label, row in tuned.items()}

# %% [markdown]
# ## The result

# %%
blocks = report.blocks(lab.records(runs))
records, deeper = blocks["ours"], blocks["ResNet-56"]
whole = {label: row for label, row in records.items() if label not in ("TTT", "TEA")}
ablation = report.published("aea", 5, "cifar100_c").loc[["em_sfea"]]
paper = pd.concat([report.published("aea", 2), ablation]).rename(report.title)
report.error_table(whole, paper, cifar)

# %% tags=["remove-input"]
report.standing(whole, "AEA", paper)

# %% [markdown]
# ### A deeper network
#
# This is chenyaofo's ResNet-56, with the same settings. The paper does not test it, so the quoted
# rows are still for a ResNet-26.

# %% tags=["hide-input"]
report.error_table(deeper, paper, resnet56)

# %% tags=["remove-input"]
on_deeper, thirds = report.margin(deeper, "AEA", "TENT"), report.thirds(deeper, "AEA", "TENT")
report.checked(
    lab,
    f"""
    Here AEA is behind TENT ({on_deeper:points}). It leads in the first third of the stream
    ({thirds["first"].text()}), and falls behind by the last ({thirds["last"].text()}). With
    [each rate tuned](aea_step_length), AEA is ahead on this network too.
    """,
    on_deeper.sign < 0,
    thirds["last"].sign < 0 < thirds["first"].sign,
)

# %% [markdown]
# ### TTT and TEA
#
# These two methods are costly, so they get a part of the benchmark, and the others are scored again
# on just those images. TEA sees the whole stream of one corruption from each family.

# %% tags=["hide-input"]
with_tea = report.common_part({label: row for label, row in records.items() if label != "TTT"})
shown = {label: with_tea[label] for label in ["Source", "BN", "TENT", "SHOT", "TEA", "AEA"]}
report.error_table(shown, paper, cifar)

# %% [markdown]
# TTT takes a step for every image, and sees only the start of those streams.

# %% tags=["hide-input"]
part = report.common_part(records)
report.error_table(part, benchmark=cifar)

# %% [markdown]
# ## AEA Table 16: the spread

# %% tags=["hide-input"]
repeated = {label: records[label] for label in ["Source", "BN", "TENT", "SHOT", "EM + SFEA", "AEA"]}
deviations = report.published("aea", 2, field="std").rename(report.title)
report.spread_table(repeated, deviations, cifar)

# %% [markdown]
# ## The claims
#
# Claim 21 needs only a tie, so it has [a test of its own](verdict_rule). Its margin is TENT's
# standard deviation over seeds minus AEA's, and three seeds give only a rough deviation.

# %% tags=["hide-input"]
lead = paper - paper.loc["AEA"]
gate = report.Gate.of(whole, "TENT", still="BN")
report.verdicts(
    lab.scale,
    report.beats(
        2, whole, "AEA", "TENT", lead.loc["TENT"], still="BN", on="CIFAR-100-C", primary=True
    ),
    report.beats(2, whole, "AEA", "SHOT", lead.loc["SHOT"], still="BN", on="CIFAR-100-C"),
    report.beats(2, part, "AEA", "TTT", lead.loc["TTT"], still="BN", on="CIFAR-100-C"),
    report.beats(2, with_tea, "AEA", "TEA", lead.loc["TEA"], still="BN", on="CIFAR-100-C"),
    report.beats(
        2,
        deeper,
        "AEA",
        "TENT",
        lead.loc["TENT"],
        still="BN",
        on="A ResNet-56",
        limit="The paper tests no network this deep.",
        tuned=report.margin(blocks["tuned"], "AEA", "TENT"),
    ),
    report.varies_no_more(21, whole, "AEA", "TENT", on="CIFAR-100-C", gate=gate),
    unadapted=[(own["Source"], paper.loc["Source"]) for own in (records, deeper)],
)

# %% [markdown]
# Every row has the paper's one learning rate. AEA's added terms also lengthen the gradient, so this
# table cannot tell a better direction from a larger step. [Another page](aea_step_length) does.

# %% tags=["remove-input"]
report.remake(lab)
