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
# one seed. The ResNet-20 is from AEA's authors. The ResNet-26s are ours.

# %%
RESNET20 = "ResNet-20, CIFAR-10"
checkpoints = {
    RESNET20: lab.benchmark("cifar10_c_resnet20", "baseline"),
    "ResNet-26, CIFAR-10": lab.benchmark("cifar10_c", "baseline"),
    "ResNet-26, CIFAR-100": lab.benchmark("cifar100_c", "baseline"),
}
tunings, runs = {}, {}
for name, cifar in checkpoints.items():
    tunings[name] = lab.tuning(cifar, contenders, start=(3e-4, 3e-3), refine=True)
    runs |= {(name, label): row for label, row in tunings[name].runs_on(cifar).items()}

# %% [markdown]
# Other pages have some of these pairs on other networks, and we borrow their runs.

# %% tags=["runs"]
pages = ("aea_step_length", "aea_table_09", "aea_table_11", "retta_table_01")
of = {page: lab.runs_of(page) for page in pages}
SFEA, BOTH = ("EM + SFEA, tuned", "TENT, tuned"), ("AEA, tuned", "TENT, tuned")
RESNET56, RESNET50, VIT = "ResNet-56, CIFAR-100", "ResNet-50, ImageNet", "ViT-B/16, ImageNet"
BORROWED = [  # the network, its page, the block of runs there, and the two rows
    (RESNET56, "aea_step_length", (RESNET56, "test"), SFEA),
    (RESNET56, "aea_step_length", (RESNET56, "test"), BOTH),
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
# We fixed these, and the rows and the grid, before any run. We also named two more checkpoints,
# which have not run: the ResNet-56, and MEMO's ResNet-26 with GroupNorm.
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
axes = report.panels(height=4.0)
axes.axvline(0, color="#777777", linewidth=0.8)
offsets = np.linspace(-0.25, 0.25, len(rows))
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
small, signs = added[RESNET20], added.map(lambda margin: margin.sign)
errors = pd.DataFrame({name: report.mean_errors(own)["mean"] for name, own in rows.items()})
over_tent = (errors.loc["TENT"] - errors).mean(axis=1)
at_tents_cost = over_tent[[row for row in contenders if row[:4] not in ("DeYO", "ROID")]]
aea_over_nctta = [report.margin(own, "AEA", "NCTTA") for own in rows.values()]
roid_over_aea = [report.margin(own, "ROID", "AEA") for own in rows.values()]
roid_leads = [lead.mean for lead in roid_over_aea]
over_roid = [
    report.margin(own, row, "ROID") for own in rows.values() for row in own if row != "ROID"
]
deep = elsewhere[RESNET56, "TENT + SFEA over TENT", "tuned"]
on_a_base = signs.drop("AEA over TENT + LCS").stack()  # by pair and checkpoint
helps = on_a_base[on_a_base == 1].index
report.checked(
    lab,
    f"""
    1. **Does an energy term add anything to a tuned base?** Seldom: on all three checkpoints SFEA
       harms TENT and DeYO, and does not clearly change ROID; but it helps beside LCS on both
       networks for CIFAR-10, and alone on a deeper network with a coarser grid ({deep:points}).
    2. **Which term does?** None does everywhere: on the ResNet-20, LCS helps DeYO a little
       ({small["DeYO + LCS over DeYO"].text()}) and AEA's two terms together help TENT
       ({small["AEA over TENT"].text()}), but on the ResNet-26s nothing clearly helps any of the
       three bases.
    3. **What is the best that one can do?** At TENT's cost it is NCTTA, which has no energy term,
       with a mean of {over_tent["NCTTA"]:.2f} points over TENT; AEA has {over_tent["AEA"]:.2f}, and
       on no checkpoint can we tell the two apart. At any cost no row clearly beats ROID, which
       leads AEA by {min(roid_leads):.1f} to {max(roid_leads):.1f} points.

    So we name no combination as ours. These answers rest on one seed, and on three networks of one
    family. Only the rate is tuned: the terms' weights and the rivals' other options keep their
    defaults, and tuning those might change the answers.
    """,
    (signs.loc[["TENT + SFEA over TENT", "DeYO + SFEA over DeYO"]] == -1).all(axis=None),
    (signs.loc["ROID + SFEA over ROID"] == 0).all(),
    signs.loc["AEA over TENT + LCS"].tolist() == [1, 1, 0] and deep.sign == 1,
    set(helps) == {("DeYO + LCS over DeYO", RESNET20), ("AEA over TENT", RESNET20)},
    at_tents_cost.idxmax() == "NCTTA" and all(lead.sign == 0 for lead in aea_over_nctta),
    all(lead.sign == 1 for lead in roid_over_aea),
    all(margin.sign < 1 for margin in over_roid),
)

# %% [markdown]
# ## What each term adds

# %% tags=["hide-input"]
report.Table(
    added,
    "Points of accuracy, ± the 95 % interval. Both rows of a pair have their own tuned rate.",
    title="What each term adds to each tuned base",
)

# %% [markdown]
# The borrowed runs have coarser grids, with rates about three times apart, or are not tuned at all.
# A coarse grid can flatter a term: on CIFAR-100 TENT's best rate lies between two of its points,
# and AEA's lead there is smaller than on [the page with that grid](aea_step_length).

# %% tags=["hide-input"]
report.Table(
    elsewhere.rename_axis(["Network", "Pair", "Rates"]).to_frame("Margin"),
    "Points of accuracy, ± the 95 % interval, with one seed. On ImageNet there are four "
    "corruptions of 5,579 images, and the papers' own weights. ReTTA is DeYO + TCC with its own "
    "energy term, SSM.",
    title="The same terms on other networks",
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
