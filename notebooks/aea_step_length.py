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

from tta import report
from tta.runs import Lab, Tuning

lab = Lab.of("aea_step_length", globals())

# %% [markdown]
# ## The controls
#
# The network is the ResNet-20 that AEA's authors published with their code. The streams and the
# optimiser are those of [their Table 1](aea_table_01_cifar10). A row has the paper's rate, 0.001,
# unless it says "tuned".
#
# - **TENT, matched** steps along entropy's gradient, stretched to the length that AEA's would have
#   on that batch. It keeps AEA's length and drops its direction.
# - **EM + energy** adds the batch's mean energy to the entropy. It is SFEA with no softplus and no
#   target, so it asks whether *aligning* the energy matters, or only lowering it.
# - **Tuned** rows have the rate with the best mean accuracy on the three corruptions that no table
#   tests. All get the same grid, which grows for as long as someone's best lies at an end.
#
# We fixed the controls, the grid and the comparisons before we ran any of them. We had seen
# [the head-to-head](head_to_head), which raised the question.

# %% tags=["runs"]
cifar, four, curve = (
    lab.benchmark("cifar10_c_resnet20", budget) for budget in ("baseline", "sweep", "picture")
)
contenders = {"TENT": ("tent", {}), "EM + SFEA": ("aea", {"lcs_weight": 0}), "AEA": ("aea", {})}
at_papers_rate = {"Source": ("source", {}), "BN": ("bn", {})} | contenders
at_papers_rate["TENT, matched"] = ("aea", {"step_along": "entropy"})
at_papers_rate["EM + energy"] = ("aea", {"lcs_weight": 0, "energy_penalty": "linear"})
FIRST_GRID = (3e-4, 0.03)
PROBED = ("TENT", "TENT, matched", "TENT, tuned", "EM + energy", "EM + SFEA", "AEA")


def plan(tuning: Tuning) -> dict:
    """The runs that can be known so far, by part and row."""
    arms = dict(at_papers_rate)
    for label, rate in tuning.best.items():
        method, options = contenders[label]
        arms[f"{label}, tuned"] = (method, options | rate)
    found = {("grid", key): group for key, group in tuning.runs.items()}
    for label, (method, options) in arms.items():
        found["test", label] = cifar.runs(method, **options)
        if label in PROBED:
            found["probed", label] = curve.probing("alignment").runs(method, **options)
    found["logged", "AEA"] = four.runs("aea", step_along="loss")
    return found


runs = plan(lab.tuning(cifar, contenders, FIRST_GRID))

# %% tags=["hide-cell"]
tuning = lab.tuning(cifar, contenders, FIRST_GRID, finish=True)
blocks = report.blocks(lab.records(plan(tuning)))
rows = blocks["test"]

# %% [markdown]
# ## The result
#
# These runs have the ResNet-20 of AEA's authors. "Matched" gives TENT the length of AEA's step, and
# "tuned" gives a method its own best rate. "EM + energy" lowers the energy with no target.

# %% tags=["hide-input"]
pairs = [
    ("AEA", "TENT"),
    ("AEA", "TENT, matched"),
    ("AEA, tuned", "TENT, tuned"),
    ("EM + SFEA", "TENT"),
    ("EM + SFEA", "EM + energy"),
    ("EM + SFEA, tuned", "TENT, tuned"),
]
lead = {pair: report.margin(rows, *pair) for pair in pairs}
report.Table(
    pd.DataFrame({"Lead": {" over ".join(pair): m.text() for pair, m in lead.items()}}),
    "Points of accuracy, ± the 95 % interval. None is corrected for the number of comparisons.",
    title="The lead of AEA, and of its energy term, over each control",
)

# %% tags=["remove-input"]
shared, own = lead["AEA", "TENT"], lead["AEA, tuned", "TENT, tuned"]
energy_alone = lead["EM + SFEA, tuned", "TENT, tuned"]
report.checked(
    lab,
    f"""
    **On this network a longer step gives TENT most of AEA's gain, but not all.** AEA's lead falls
    from {shared:points} to {own:points} when both rates are tuned.

    The energy term does not earn the rest by itself: tuned EM + SFEA is behind tuned TENT
    ({energy_alone:points}). We did not run AEA's other term, LCS, alone. The rates of the grid are
    about three times apart, so a finer grid could move either margin.

    This is one checkpoint and one seed. On our own ResNet-26 for CIFAR-100, [the
    head-to-head](head_to_head) cannot tell tuned AEA from tuned TENT.
    """,
    own.low > 0 and own.high < shared.mean / 2,
    energy_alone.sign < 0,
)

# %% tags=["hide-input"]
report.error_table(rows, benchmark=cifar)

# %% [markdown]
# ## How much the rate matters
#
# A method could also be the safer choice by being good at more rates.

# %% tags=["hide-input"]
held_out = pd.DataFrame(
    {"row": label, "Learning rate": lr, "seed": record.run.seed, "accuracy": record.accuracy}
    for (label, lr), records in blocks["grid"].items()
    for record in records
)
axes = report.panels()
axes.set_xscale("log")
report.lines(axes, held_out, "Learning rate", "accuracy", marker="o")
report.figure(
    axes,
    "Mean accuracy on the held-out corruptions, by learning rate.",
    report.caption({f"{label} {lr}": row for (label, lr), row in blocks["grid"].items()}),
)

# %% tags=["remove-input"]
GOOD = 1.0  # points below a method's own best
by_rate = held_out.pivot_table("accuracy", "Learning rate", "row")
good_rates = (by_rate.max() - by_rate <= GOOD).sum()
best = {label: rate["lr"] for label, rate in tuning.best.items()}
report.checked(
    lab,
    f"""
    The paper's rate is the best of the grid for AEA, while TENT's best is {best["TENT"]:g}. No
    method has a second rate within a point of its best, so this grid shows no wider range for AEA.
    """,
    best["AEA"] == 0.001,
    good_rates.max() == 1,
)

# %% [markdown]
# ## What the added terms do
#
# First we measure equation {eq}`along-and-across` along AEA's own path, on one corruption of each
# family.

# %% tags=["hide-input"]
steps = report.by_batch(blocks["logged"])
length, cosine = steps.added_ratio, steps.added_cosine
figures = {
    "Its length": length,
    "Its cosine with entropy's gradient": cosine,
    "Its part along entropy's gradient": length * cosine,
    "Its part across": length * np.sqrt(1 - cosine**2),
}
report.Table(
    pd.DataFrame({"Median": {name: f"{x.median():.2f}" for name, x in figures.items()}}),
    "Medians over the steps. Lengths are in units of entropy's gradient.",
    title="The gradient of AEA's added terms",
)

# %% tags=["remove-input"]
report.checked(
    lab,
    "So AEA's step is several times as long as TENT's, and most of it lies across TENT's.",
    length.median() > 3,
    figures["Its part across"].median() > 1 + figures["Its part along entropy's gradient"].median(),
)

# %% [markdown]
# The paper's explanation is that SFEA closes [the energy gap](aea_table_06_energy_gap) between
# clean and corrupted images, and that entropy alone does not. Does a longer TENT step narrow it?

# %% tags=["hide-input"]
probed = {label: blocks["probed"][label] for label in PROBED}
axes = report.panels(3, rows=2, height=1.9, sharex=True, sharey=True)
report.small_multiples(axes, report.probed(probed), "batches", "gap")
report.figure(
    axes,
    "The energy gap by batch, for each control. The pale lines are the other controls.",
    report.caption(probed, curve),
)

# %% tags=["remove-input"]
gap = report.probed(probed).groupby("row").gap.mean()
report.checked(
    lab,
    f"""
    It does, on this stream. The gap averages {gap["TENT"]:.2f} nats under TENT,
    {gap["TENT, tuned"]:.2f} under tuned TENT, {gap["EM + SFEA"]:.2f} under EM + SFEA and
    {gap["AEA"]:.2f} under AEA. So narrowing it needs no energy term. These probes have one
    corruption and one seed, which gives no interval.
    """,
    gap["TENT, tuned"] < gap["EM + SFEA"] < gap["TENT"],
)

# %% tags=["remove-input"]
report.remake(lab)
