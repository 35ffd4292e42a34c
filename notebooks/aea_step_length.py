# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is it energy, or a longer step?
#
# AEA adds two terms to TENT's entropy, and keeps TENT's learning rate $\eta$. Split the gradient of
# the added terms into a part along entropy's gradient $g_H$, and a part $g_\perp$ across it:
#
# $$
# \theta \leftarrow \theta - \eta \, \bigl((1 + a) \, g_H + g_\perp\bigr) .
# $$ (along-and-across)
#
# The first part is only TENT with a higher rate. Only the second is a new direction.
# **Does AEA still lead when TENT may take as long a step?**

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
from IPython.display import display

from tta import report
from tta.runs import Lab

lab = Lab.of("aea_step_length", globals())

# %% [markdown]
# ## The controls
#
# There are four checkpoints. For CIFAR-10, we have the ResNet-20 that AEA's authors published with
# their code, and our ResNet-26. For CIFAR-100, we have our ResNet-26 and chenyaofo's ResNet-56. The
# streams and the optimiser are those of AEA's Tables [1](aea_table_01_cifar10) and
# [2](aea_table_02_cifar100). A row has the paper's rate, 0.001, unless it says "tuned".
#
# - **TENT, matched** steps along entropy's gradient, stretched to the length that AEA's would have
#   on that batch. It keeps AEA's length and drops its direction.
# - **EM + energy** adds the batch's mean energy to the entropy. It is SFEA with no softplus and no
#   target, so it asks whether *aligning* the energy matters, or only lowering it.
# - **Tuned** rows have the rate with the best mean accuracy on the three corruptions that no table
#   tests. All start with the same grid, which grows for as long as their best lies at an end.
#
# We fixed the controls, the grid and the comparisons before we ran any of them.

# %%
THEIRS, OURS, OURS_100 = "ResNet-20, CIFAR-10", "ResNet-26, CIFAR-10", "ResNet-26, CIFAR-100"
DEEPER = "ResNet-56, CIFAR-100"
checkpoints = {  # all fifteen corruptions, whole; "baseline" is one seed in place of three
    THEIRS: lab.benchmark("cifar10_c_resnet20", "baseline"),
    OURS: lab.benchmark("cifar10_c"),
    OURS_100: lab.benchmark("cifar100_c"),
    DEEPER: lab.benchmark("cifar100_c_resnet56", "baseline"),
}
contenders = {"TENT": ("tent", {}), "EM + SFEA": ("aea", {"lcs_weight": 0}), "AEA": ("aea", {})}
at_papers_rate = {"Source": ("source", {}), "BN": ("bn", {})} | contenders
at_papers_rate["TENT, matched"] = ("aea", {"step_along": "entropy"})
at_papers_rate["EM + energy"] = ("aea", {"lcs_weight": 0, "energy_penalty": "linear"})

# %% [markdown]
# First each contender is tuned on each checkpoint. That gives three more rows to test.

# %%
tunings, methods, runs = {}, {}, {}
for name, cifar in checkpoints.items():
    tunings[name] = lab.tuning(cifar, contenders, start=(3e-4, 0.03))
    methods[name] = at_papers_rate | {
        f"{label}, tuned": (method, options | tunings[name].best[label])
        for label, (method, options) in contenders.items()
    }
    for label, (method, options) in methods[name].items():
        runs[name, "test", label] = cifar.runs(method, **options)

# %% [markdown]
# The later sections need a few more runs. Some log AEA's gradients, some probe the energy gap on
# Gaussian noise, and some meet the corruptions drawn a second time.

# %% tags=["runs"]
for name, cifar in checkpoints.items():
    runs[name, "logged", "AEA"] = lab.benchmark(cifar.name, "sweep").runs("aea", step_along="loss")

PROBED = ("TENT", "TENT, matched", "TENT, tuned", "EM + energy", "EM + SFEA", "AEA")
curves = {
    THEIRS: lab.benchmark("cifar10_c_resnet20", "picture"),
    OURS: lab.benchmark("cifar10_c", "curve"),
}
for name, curve in curves.items():
    for label in PROBED:
        method, options = methods[name][label]
        runs[name, "probed", label] = curve.probing("alignment").runs(method, **options)

SHARED, TUNED = ("AEA", "TENT"), ("AEA, tuned", "TENT, tuned")
redrawn = checkpoints[THEIRS].replace(origin="regenerated", draw=2)
for label in (*SHARED, *TUNED):
    method, options = methods[THEIRS][label]
    runs[THEIRS, "redrawn", label] = redrawn.runs(method, **options)

# %% [markdown]
# Each comparison is a margin between two rows, on each checkpoint.

# %%
parts = {name: {} for name in checkpoints}
for (name, part, label), records in lab.records(runs).items():
    parts[name].setdefault(part, {})[label] = records
rows = {name: parts[name]["test"] for name in checkpoints}
pairs = [
    SHARED,
    ("AEA", "TENT, matched"),
    TUNED,
    ("EM + SFEA", "TENT"),
    ("EM + SFEA", "EM + energy"),
    ("EM + SFEA, tuned", "TENT, tuned"),
]
lead = pd.DataFrame(
    {name: {" over ".join(p): report.margin(rows[name], *p) for p in pairs} for name in checkpoints}
)

# %% [markdown]
# ## The result

# %% tags=["remove-input"]
signs, means = lead.map(lambda margin: margin.sign), lead.map(lambda margin: margin.mean)
SHALLOWER = [THEIRS, OURS, OURS_100]
shared_lead, tuned_lead = means.loc["AEA over TENT"], means.loc["AEA, tuned over TENT, tuned"]
kept = 100 * (tuned_lead / shared_lead)[SHALLOWER]
report.checked(
    lab,
    f"""
    **It is both, and how much of each depends on the network.** When each method has its own best
    learning rate ("tuned"), AEA leads TENT by {tuned_lead.min():.2f} to {tuned_lead.max():.2f}
    points. That is clear on three checkpoints; on our ResNet-26 for CIFAR-10, the interval just
    includes zero.

    - **On the ResNet-20 and both ResNet-26s, it is mostly a longer step.** Tuned, AEA keeps
      {kept.min():.0f} to {kept.max():.0f} % of its lead. Its energy term does not earn that by
      itself. EM + SFEA is AEA without its other term, LCS, and tuned it is behind TENT.
    - **On the ResNet-56, it is the direction.** The paper's rate is too high for AEA there, and it
      trails TENT by {-shared_lead[DEEPER]:.2f} points. A step of the same length along entropy's
      gradient ("matched") does worse still. Tuned, both AEA and EM + SFEA beat TENT.

    Aligning the energy is clearly better than just lowering it on the two checkpoints that other
    people trained, and not on our two. The rates here are about three times apart.
    [What helps?](what_helps) has a finer grid, which leaves AEA less on our CIFAR-100 network.
    """,
    signs.loc["AEA, tuned over TENT, tuned"].tolist() == [1, 0, 1, 1] and tuned_lead.min() > 0,
    kept.between(0, 50).all(),
    signs.loc["EM + SFEA, tuned over TENT, tuned"].tolist() == [-1, -1, -1, 1],
    signs.loc["AEA over TENT"].tolist() == [1, 1, 1, -1],
    report.margin(rows[DEEPER], "AEA, tuned", "AEA").sign > 0,
    signs.loc["AEA over TENT, matched", DEEPER] == 1,
    signs.loc["EM + SFEA over EM + energy"].tolist() == [1, 0, 0, 1],
)

# %% [markdown]
# The ResNet-26s are ours, and have three seeds. The ResNet-20 is from AEA's authors and the
# ResNet-56 from chenyaofo, and each has one. "EM + energy" lowers the energy with no target. Four
# checkpoints are few, so the last column says little about networks in general.


# %% tags=["hide-input"]
def over_all(margins: pd.Series) -> report.Margin:
    """The mean over checkpoints. Each counts as one independent repeat, as a seed does."""
    means = margins.map(lambda margin: margin.mean)
    return report.Margin(means.rename_axis("seed"), records=[])


report.Table(
    lead.assign(Mean=lead.apply(over_all, axis=1)),
    "Points of accuracy, ± the 95 % interval. The mean's interval is over checkpoints, and the "
    "others are over images and orders. None is corrected for the number of comparisons.",
    title="The lead of AEA, and of its energy term, over each control",
)

# %% tags=["hide-input"]
report.summary_table(rows, "error")

# %% [markdown]
# ## Is it faster?
#
# The paper's title promises a faster start. [Its Figure 5](aea_figure_05_accuracy_by_batch) tests
# that at one shared rate. Here is AEA's lead in each third of the stream, with both rates tuned.

# %% tags=["hide-input"]
thirds = pd.DataFrame({name: report.thirds(rows[name], *TUNED) for name in checkpoints})
report.Table(
    thirds.rename(lambda name: f"{name.capitalize()} third"),
    "Tuned AEA over tuned TENT, in points of accuracy, ± the 95 % interval.",
    title="AEA's lead in each third of the stream",
)

# %% tags=["remove-input"]
short = lab.benchmark("cifar100_c", "match")
start = {label: [r.first(short.images) for r in rows[OURS_100][label]] for label in TUNED}
on_whole, on_start = (
    report.margin(part, *TUNED).only(short.corruptions) for part in (rows[OURS_100], start)
)
report.checked(
    lab,
    f"""
    Against tuned TENT, AEA gains late in the stream more than early. It is clearly ahead in the
    last third on every checkpoint. In the first third it is a little ahead on one, a little behind
    on another, and cannot be told from TENT on the other two.

    So a shorter stream can hide its lead. Cut to {short.images:,} images, on one corruption of each
    family of CIFAR-100, these runs tie ({on_start.text()}). On the whole of those four streams AEA
    leads by {on_whole:points}. We made this cut after seeing such a tie.
    """,
    all(margin.sign > 0 for margin in thirds.loc["last"]),
    sorted(margin.sign for margin in thirds.loc["first"]) == [-1, 0, 0, 1],
    all(abs(margin.mean) < 1 for margin in thirds.loc["first"]),
    on_start.sign == 0 < on_whole.sign,
)

# %% [markdown]
# ## How much the rate matters
#
# On the book's site you can slide TENT's rate, and see how near it comes to AEA. A method could
# also be the safer choice by being good at more rates, which the table below asks.

# %% tags=["hide-input"]
held_out = pd.concat(
    report.by_rate(tunings[name].records).assign(checkpoint=name) for name in checkpoints
)
axes = report.panels(2, rows=2, height=2.3, sharex=True)
for panel, name in zip(axes.flat, checkpoints, strict=True):
    panel.set(xscale="log", title=name)
    report.lines(
        panel, held_out[held_out.checkpoint == name], "Learning rate", "accuracy", marker="o"
    )
still = report.figure(
    axes,
    "Mean accuracy on the three held-out corruptions, by learning rate.",
    "The streams are as long as the test's, and have its first seed.",
)
by_rate = held_out.pivot_table("accuracy", ["row", "Learning rate"], "checkpoint", sort=False)
points = {
    name: {m: sorted(by_rate.loc[m, name].dropna().round(4).items()) for m in ("TENT", "AEA")}
    for name in checkpoints
}
display(still, metadata={"driven": {"kind": "rates", "curves": points, "papers_rate": 0.001}})

# %% tags=["hide-input"]
GOOD = 1.0  # points below a method's own best
shortfall = by_rate.groupby("row").transform("max") - by_rate


def good_rates(label: str, name: str) -> str:
    points = shortfall.loc[label, name].dropna().sort_values()
    return ", ".join(f"{lr:g}" for lr in points.index[points <= GOOD])


# Of the rates that every checkpoint's grid has: the loss on the checkpoint that it suits least.
at_worst = {label: shortfall.loc[label].dropna().max(axis=1) for label in contenders}
cells = {name: {label: good_rates(label, name) for label in contenders} for name in checkpoints}
cells["One rate for all"] = {
    label: f"{loss.idxmin():g} (loses {loss.min():.1f})" for label, loss in at_worst.items()
}
report.Table(
    pd.DataFrame(cells),
    f"The rates within {GOOD:g} point of a method's best on the held-out corruptions, best first. "
    "The last column has the rate that loses least on its worst checkpoint, and that loss.",
    title="Each method's good rates",
)

# %% tags=["remove-input"]
best = by_rate.groupby("row").idxmax().map(lambda place: place[1])
good_counts = (shortfall <= GOOD).groupby("row").sum()
report.checked(
    lab,
    """
    On the three shallower checkpoints, AEA's best rate is the paper's, and TENT's is ten times
    that. On the ResNet-56 both are about three times lower. Neither method has one rate that is
    good on all four, though EM + SFEA does. The grid shows no wider range for AEA than for TENT.
    """,
    best.loc["AEA"].tolist() == [0.001, 0.001, 0.001, 0.0003],
    best.loc["TENT"].tolist() == [0.01, 0.01, 0.01, 0.003],
    at_worst["EM + SFEA"].min() <= GOOD < min(at_worst["AEA"].min(), at_worst["TENT"].min()),
    good_counts.loc["AEA"].sum() <= good_counts.loc["TENT"].sum(),
)

# %% [markdown]
# ## What the added terms do
#
# First we measure equation {eq}`along-and-across` along AEA's own path, on one corruption of each
# family.


# %% tags=["hide-input"]
def added_gradient(name: str) -> pd.Series:
    steps = report.by_batch(parts[name]["logged"])
    length, cosine = steps.added_ratio, steps.added_cosine
    figures = {
        "Its length": length,
        "Its cosine with entropy's gradient": cosine,
        "Its part along entropy's gradient": length * cosine,
        "Its part across": length * np.sqrt(1 - cosine**2),
    }
    return pd.DataFrame(figures).median()


added = pd.DataFrame({name: added_gradient(name) for name in checkpoints})
report.Table(
    added,
    "Medians over the steps. Lengths are in units of entropy's gradient.",
    title="The gradient of AEA's added terms",
    formats="{:.2f}",
)

# %% tags=["remove-input"]
along, across = added.loc["Its part along entropy's gradient"], added.loc["Its part across"]
report.checked(
    lab,
    f"""
    So AEA's step is several times as long as TENT's. On the three shallower checkpoints, most of it
    lies across TENT's step. On the ResNet-56 it goes {across[DEEPER]:.1f} across, and
    {1 + along[DEEPER]:.1f} along once entropy's own gradient is counted.
    """,
    (added.loc["Its length"] > 3).all(),
    (across > 1 + along)[SHALLOWER].all(),
)

# %% [markdown]
# The paper's explanation is that SFEA closes [the energy gap](aea_table_06_energy_gap) between
# clean and corrupted images, and that entropy alone does not. Does a longer TENT step narrow it?

# %% tags=["hide-input"]
probed = {name: {label: parts[name]["probed"][label] for label in PROBED} for name in curves}
axes = report.panels(3, rows=2, height=1.9, sharex=True, sharey=True)
report.small_multiples(axes, report.probed(probed[OURS]), "batches", "gap")
report.figure(
    axes,
    "The energy gap by batch on our ResNet-26, for each control. The pale lines are the others.",
    report.caption(probed[OURS], curves[OURS]),
)

# %% tags=["hide-input"]
gaps = pd.concat(report.probed(probed[name]).assign(checkpoint=name) for name in curves)
report.mean_table(
    gaps,
    "checkpoint",
    "gap",
    "In nats, on Gaussian noise, as a mean over the stream.",
    decimals=2,
    title="The energy gap under each control",
)


# %% tags=["remove-input"]
def narrower(label: str, than: str) -> report.Margin:
    return report.margin(probed[OURS], than, label, lambda record: record.probe("gap"))


gap = gaps.pivot_table("gap", "row", "checkpoint")
below_sfea, above_aea = narrower("TENT, tuned", "EM + SFEA"), narrower("AEA", "TENT, tuned")
report.checked(
    lab,
    f"""
    The gap narrows with no energy term. On our ResNet-26, tuned TENT's is narrower than EM + SFEA's
    by {below_sfea:nats}. AEA's is narrower still, by {above_aea:nats}. The ResNet-20 has these
    three in the same order, with one seed.
    """,
    below_sfea.sign > 0 and above_aea.sign > 0,
    (gap.loc["AEA"] < gap.loc["TENT, tuned"]).all(),
    (gap.loc["TENT, tuned"] < gap.loc["EM + SFEA"]).all(),
)

# %% [markdown]
# ## What moves a margin
#
# An interval in this book covers the images and their order. A margin also depends on the random
# numbers that corrupted the images, and on the checkpoint. We drew the corruptions a second time
# for the ResNet-20, and kept the order. Those with no random numbers stay as they were.


# %% tags=["hide-input"]
def variances(pair: tuple[str, str]) -> pd.Series:
    margins = {name: report.margin(rows[name], *pair) for name in checkpoints}
    draws = [margins[THEIRS], report.margin(parts[THEIRS]["redrawn"], *pair)]
    by_seed = [margins[name].values.groupby("seed").mean() for name in (OURS, OURS_100)]
    found = {
        "Checkpoints": pd.Series([margin.mean for margin in margins.values()]).var(),
        "Draws of the corruptions": pd.Series([margin.mean for margin in draws]).var(),
        "Orders of the images": np.mean([means.var() for means in by_seed]),
    }
    return pd.Series(found)


variance = pd.DataFrame({"At the paper's rate": variances(SHARED), "Tuned": variances(TUNED)})
share = variance / variance.sum()
report.Table(
    np.sqrt(variance).map("{:.2f}".format) + share.map(lambda part: f" ({100 * part:.0f} %)"),
    "The standard deviation of AEA's lead over TENT in points, and its share of the summed "
    "variances. Each rests on two to four values, so read only their rough sizes.",
    title="How much AEA's lead varies, by what is changed",
)

# %% tags=["remove-input"]
on_second_draw = report.margin(parts[THEIRS]["redrawn"], *TUNED)
report.checked(
    lab,
    f"""
    The checkpoint matters far more than the draw or the order, and most of that is the ResNet-56.
    Two of the checkpoints have another data set, and the table counts that as part of the
    checkpoint. On the second draw, tuned AEA still leads tuned TENT, by {on_second_draw:points}.
    """,
    (share.loc["Checkpoints"] > 0.75).all(),
    all(leads[SHALLOWER].var() < leads.var() / 2 for leads in (shared_lead, tuned_lead)),
    on_second_draw.sign > 0,
)

# %% [markdown]
# ## Why our margins are smaller than the paper's

# %% tags=["hide-input"]
paper = {
    "Paper, CIFAR-10": report.published("aea", 1)["mean"].rename(report.title),
    "Paper, CIFAR-100": report.published("aea", 2)["mean"].rename(report.title),
}
errors = pd.DataFrame(
    {name: report.mean_errors(rows[name])["mean"] for name in checkpoints} | paper
)
steps = [("BN", "Source"), ("TENT", "BN"), SHARED, ("TENT, tuned", "TENT")]
gains = pd.DataFrame({f"{a} over {b}": errors.loc[b] - errors.loc[a] for a, b in steps}).T
report.Table(
    gains,
    "Points of accuracy. The last two columns are quoted, and are from the authors' ResNet-26s.",
    title="What each step gains, here and in the paper",
    formats="{:+.1f}",
)

# %% tags=["remove-input"]
of_paper = 100 * gains.div(gains["Paper, CIFAR-10"], axis=0)
aea, tent = of_paper.loc["AEA over TENT"], of_paper.loc["TENT over BN"]
report.checked(
    lab,
    f"""
    On CIFAR-10, AEA's lead is {aea[OURS]:.0f} % of the paper's with our network, and
    {aea[THEIRS]:.0f} % with the authors' ResNet-20. The images and the code are the same, so the
    checkpoint can account for much of the difference. TENT's gain over BN is about half of the
    paper's on both, so the shortfall is not AEA's alone. With the paper's whole training, our
    ResNet-26 [comes close to its table](aea_table_01_cifar10).
    """,
    aea[THEIRS] - aea[OURS] > (100 - aea[OURS]) / 2,
    tent[[THEIRS, OURS]].between(40, 60).all(),
)

# %% tags=["remove-input"]
report.remake(lab)
