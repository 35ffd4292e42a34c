# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What helps?
#
# Both papers add two terms to a loss at once, and keep its learning rate. Here we add one term at
# a time, and give every row its own best rate. **Does an energy term add anything to a tuned
# method, and if not, what does?**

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
import pandas as pd

from tta import report
from tta.runs import Lab

lab = Lab.of("what_helps", globals())

# %% [markdown]
# ## The runs
#
# There are three bases. TENT lowers the entropy. DeYO does so only on the images that it trusts,
# and ROID also learns from augmented copies. To these we add AEA's energy term SFEA, its cosine
# term LCS, or ReTTA's term TCC, each with its paper's weight. TENT with both of AEA's terms is AEA.
#
# "Normalised" gives every image's gradient the same length, which is one half of AdaDEM
# {cite}`ma2025adadem`. That method, NCTTA {cite}`chen2026nctta` and ZeroSiam
# {cite}`chen2026zerosiam` are three recent rivals, and none has an energy term.

# %%
contenders = {
    "TENT": ("tent", {}),
    "TENT + SFEA": ("aea", {"lcs_weight": 0}),
    "TENT + LCS": ("aea", {"sfea_weight": 0}),
    "AEA": ("aea", {}),
    "TENT, normalised": ("adadem", {"class_means": False}),
    "DeYO": ("deyo", {}),
    "DeYO + SFEA": ("deyo", {"add": {"sfea": 1}}),
    "DeYO + LCS": ("deyo", {"add": {"lcs": 25}}),
    "DeYO + TCC": ("deyo", {"add": {"tcc": 1}}),
    "ROID": ("roid", {}),
    "ROID + SFEA": ("roid", {"add": {"sfea": 1}}),
    "ROID + LCS": ("roid", {"add": {"lcs": 25}}),
    "AdaDEM": ("adadem", {}),
    "NCTTA": ("nctta", {}),
    "ZeroSiam": ("zerosiam", {}),
}

# %% [markdown]
# Each row gets the rate that is best on the three corruptions that no table tests. The grid grows
# until that rate is inside it, with neighbours at most a factor of two away. Then the row meets the
# fifteen whole streams of AEA's Table [1](aea_table_01_cifar10) or [2](aea_table_02_cifar100), with
# one seed. The ResNet-20 is from AEA's authors, and the two ResNet-26s are ours. The ResNet-56 is
# chenyaofo's. "GroupNorm" is the ResNet-26 of MEMO's authors, the only one here without BatchNorm.
# These last two need lower rates, so their grids start lower.

# %%
RESNET20, RESNET56 = "ResNet-20, CIFAR-10", "ResNet-56, CIFAR-100"
GROUP_NORM = "GroupNorm, CIFAR-10"
checkpoints = {  # a benchmark, and the ends of its first grid
    RESNET20: ("cifar10_c_resnet20", (3e-4, 3e-3)),
    "ResNet-26, CIFAR-10": ("cifar10_c", (3e-4, 3e-3)),
    "ResNet-26, CIFAR-100": ("cifar100_c", (3e-4, 3e-3)),
    RESNET56: ("cifar100_c_resnet56", (1e-4, 1e-3)),
    GROUP_NORM: ("cifar10_c_group_norm", (3e-5, 3e-4)),
}
tunings, runs = {}, {}
for name, (benchmark, start) in checkpoints.items():
    cifar = lab.benchmark(benchmark, "baseline")
    tunings[name] = lab.tuning(cifar, contenders, start=start, refine=True)
    runs |= {(name, label): row for label, row in tunings[name].runs_on(cifar).items()}
    runs[name, "Source"] = cifar.runs("source")  # not adapted at all

# %% [markdown]
# TENT's runs on the GroupNorm network can fail, and a failure may be luck. So, having seen that, we
# repeat six rows there with a second seed.

# %%
group_norm = lab.benchmark("cifar10_c_group_norm", "baseline")
again = tunings[GROUP_NORM].runs_on(group_norm.replace(seeds=[max(group_norm.seeds) + 1]))
REPEATED = [(f"{base} + {term}", base) for base in ("TENT", "DeYO") for term in ("SFEA", "LCS")]
runs |= {("second seed", label): again[label] for pair in REPEATED for label in pair}

# %% [markdown]
# Other pages have some of these pairs on ImageNet, and we borrow their runs.

# %% tags=["runs"]
pages = ("aea_table_09", "aea_table_11", "retta_table_01")
of = {page: lab.runs_of(page) for page in pages}
BOTH = ("AEA, tuned", "TENT, tuned")
RESNET50, VIT = "ResNet-50, ImageNet", "ViT-B/16, ImageNet"
BORROWED = [  # the network, its page, the block of runs there, and the two rows
    (RESNET50, "aea_table_09", ("four",), BOTH),
    (RESNET50, "aea_table_09", ("four",), ("AEA", "EM + LCS")),
    (RESNET50, "retta_table_01", ("imagenet",), ("DeYO + TCC", "DeYO")),
    (RESNET50, "retta_table_01", ("imagenet",), ("ReTTA", "DeYO + TCC")),
    (VIT, "aea_table_11", ("ViT-B/16",), BOTH),
]
for network, page, block, pair in BORROWED:
    runs |= {((network, pair), label): of[page][*block, label] for label in pair}

# %% [markdown]
# ## The comparisons
#
# We fixed these, and the rows and the grid, before any run.
#
# - A term *helps* a base on a checkpoint if the 95 % interval of its margin lies above zero, and
#   *harms* it if that lies below.
# - The best at TENT's cost is the best of the rows with one forward and one backward pass. We rank
#   rows by their mean lead over TENT, with every checkpoint counting alike.
# - A combination is *ours* only if it clearly beats AEA, ROID and ReTTA on every checkpoint. ReTTA
#   costs several times TENT, so it runs, tuned alike, only if a row has beaten the other two.

# %%
ADDED = [
    ("TENT + SFEA", "TENT"),
    ("TENT + LCS", "TENT"),
    ("AEA", "TENT"),
    ("AEA", "TENT + LCS"),
    ("TENT, normalised", "TENT"),
    ("DeYO + SFEA", "DeYO"),
    ("DeYO + LCS", "DeYO"),
    ("DeYO + TCC", "DeYO"),
    ("ROID + SFEA", "ROID"),
    ("ROID + LCS", "ROID"),
]
blocks = report.blocks(lab.records(runs))
rows = {name: blocks[name] for name in checkpoints}
added = pd.DataFrame(
    {
        name: {" over ".join(pair): report.margin(own, *pair) for pair in ADDED}
        for name, own in rows.items()
    }
)


def in_our_words(network: str, pair: tuple[str, str]) -> tuple[str, str, str]:
    text = " over ".join(pair).replace("EM +", "TENT +")
    return network, text.replace(", tuned", ""), "tuned" if "tuned" in text else "the paper's"


elsewhere = pd.Series(
    {
        in_our_words(network, pair): report.margin(blocks[network, pair], *pair)
        for network, *_, pair in BORROWED
    }
)

# %% [markdown]
# ## The answers

# %% tags=["hide-input"]
axes = report.panels(height=4.8)
axes.axvline(0, color="#777777", linewidth=0.8)
offsets = np.linspace(-0.3, 0.3, len(rows))
for name, offset, marker in zip(rows, offsets, "osD^v", strict=False):
    dots = [(m.mean, y + offset, m.half_width) for y, m in enumerate(added[name])]
    x, y, widths = zip(*dots, strict=True)
    axes.errorbar(x, y, xerr=widths, fmt=marker, label=name)
axes.set_yticks(range(len(added)), added.index)
axes.set(xlabel="Points of accuracy that the term adds", ylim=(len(added) - 0.5, -0.5))
report.figure(
    axes,
    "What each term adds to each tuned base, with its 95 % interval. Right of the line, it helps.",
    "Fifteen whole streams and one seed. No interval is corrected for the number of comparisons.",
)

# %% tags=["remove-input"]
signs, means = added.map(lambda margin: margin.sign), added.map(lambda margin: margin.mean)
WITH_SFEA, WITH_LCS = (
    [f"{base} + {term} over {base}" for base in ("TENT", "DeYO", "ROID")]
    for term in ("SFEA", "LCS")
)
sfea_signs, lcs_signs = signs.loc[WITH_SFEA].to_numpy(), signs.loc[WITH_LCS].to_numpy()
sfea_helps, sfea_harms = (sfea_signs == 1).sum(), (sfea_signs == -1).sum()
lcs_helps, lcs_harms = (lcs_signs == 1).sum(), (lcs_signs == -1).sum()
errors = pd.DataFrame({name: report.mean_errors(own)["mean"] for name, own in rows.items()})
over_tent = (errors.loc["TENT"] - errors).loc[list(contenders)]
mean_lead = over_tent.mean(axis=1).sort_values(ascending=False)
at_tents_cost = [row for row in mean_lead.index if row[:4] not in ("DeYO", "ROID")]
beats_roid = pd.DataFrame(
    {
        name: {
            row: report.margin(own, row, "ROID").sign == 1 for row in contenders if row != "ROID"
        }
        for name, own in rows.items()
    }
)
report.checked(
    lab,
    f"""
    1. **Does an energy term add anything to a tuned base?** Not reliably: with three bases on five
       checkpoints, SFEA harms in {sfea_harms} cases, and the {sfea_helps} in which it helps are all
       on the ResNet-56 or the GroupNorm network.
    2. **Which term does?** None does everywhere, but LCS, which has no energy in it, has the higher
       margin in all 15 cases: it helps in {lcs_helps} and harms in {lcs_harms}.
    3. **What is the best that one can do?** At TENT's cost it is AEA, with a mean of
       {mean_lead["AEA"]:.2f} points over TENT, just ahead of TENT + LCS with
       {mean_lead["TENT + LCS"]:.2f}; at any cost it is ROID + LCS with
       {mean_lead["ROID + LCS"]:.2f}, of which plain ROID has {mean_lead["ROID"]:.2f}.

    ROID + LCS is clearly ahead of ROID on only two checkpoints, so we name no combination as ours.
    The energy term does better in company: beside LCS it helps TENT on three checkpoints, and harms
    it on one. AEA is ahead of TENT on all five, and clearly so on three. At TENT's cost, no row is
    the best on more than two.

    These answers rest on one seed, and on five small ResNets. Only the rate is tuned: the terms'
    weights and the rivals' other options keep their defaults, and tuning those might change the
    answers.
    """,
    (signs.loc[WITH_SFEA].drop(columns=[RESNET56, GROUP_NORM]) < 1).all(axis=None),
    (means.loc[WITH_LCS].to_numpy() > means.loc[WITH_SFEA].to_numpy()).all(),
    not (signs == 1).all(axis=1).any(),
    at_tents_cost[:2] == ["AEA", "TENT + LCS"] and mean_lead.index[0] == "ROID + LCS",
    over_tent.loc[at_tents_cost].idxmax().value_counts().max() == 2,
    signs.loc["AEA over TENT + LCS"].tolist() == [1, 1, 0, 1, -1],
    beats_roid.loc["ROID + LCS"].sum() == 2 and not beats_roid.all(axis=1).any(),
    (means.loc["AEA over TENT"] > 0).all() and signs.loc["AEA over TENT"].sum() == 3,
)

# %% [markdown]
# ## What each term adds

# %% tags=["hide-input"]
report.Table(
    added,
    "Points of accuracy, ± the 95 % interval. Both rows of a pair have their own tuned rate.",
    title="What each term adds to each tuned base",
)

# %% tags=["remove-input"]
own, both_seeds = rows[GROUP_NORM], (rows[GROUP_NORM], blocks["second seed"])
repeats = {pair: [report.margin(seed, *pair) for seed in both_seeds] for pair in REPEATED}
first, second = repeats["TENT + LCS", "TENT"]
tent, aea, zerosiam = (report.margin(own, row, "Source") for row in ("TENT", "AEA", "ZeroSiam"))
report.checked(
    lab,
    f"""
    **Read the GroupNorm column with care.** There tuned TENT is worse than not adapting
    ({tent.text()}), because it fails on the three noises, and AEA only ties it ({aea.text()}). So a
    term may just be limiting the damage. ZeroSiam, at the same cost, gains {zerosiam.text()}. With
    a second seed, SFEA and LCS again clearly help TENT and harm DeYO. But LCS adds {second.text()}
    to TENT instead of {first.text()}, so this column's intervals are too narrow.
    """,
    (tent.sign, aea.sign, zerosiam.sign) == (-1, 0, 1),
    tent.only(["gaussian_noise", "shot_noise", "impulse_noise"]).values.sum() < tent.values.sum(),
    [[seed.sign for seed in pair] for pair in repeats.values()] == [[1, 1]] * 2 + [[-1, -1]] * 2,
    second.high < first.low,
)

# %% [markdown]
# The borrowed runs have coarser grids, with rates about three times apart, or are not tuned at all.
# A coarse grid can flatter a term: on the ResNet-26 for CIFAR-100, TENT's best rate lies between
# two of its points, and AEA's lead is smaller here than on [the page with it](aea_step_length).

# %% tags=["hide-input"]
report.Table(
    elsewhere.rename_axis(["Network", "Pair", "Rates"]).to_frame("Margin"),
    "Points of accuracy, ± the 95 % interval, with one seed. On ImageNet there are four "
    "corruptions of 5,579 images, and the papers' own weights. ReTTA is DeYO + TCC with its own "
    "energy term, SSM.",
    title="The same terms on ImageNet",
)

# %% [markdown]
# ## Every row against TENT

# %% tags=["hide-input"]
report.summary_table(rows, "error", against="TENT")

# %% tags=["hide-input"]
rates = {name: {row: best["lr"] for row, best in tunings[name].best.items()} for name in rows}
report.Table(
    pd.DataFrame(rates),
    "Each is the best on the held-out corruptions. The optimiser is that of AEA's tables.",
    title="Each row's tuned learning rate",
    formats="{:g}",
)

# %% tags=["remove-input"]
report.remake(lab)
