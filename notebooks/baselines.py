# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Tuned baselines on CIFAR-10-C
#
# A new method should beat the old ones at their best, and finding their best takes hours. This page
# has done that for eleven methods, and its records come with the package. **How far does each
# get on CIFAR-10-C, with its own best learning rate?**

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

lab = Lab.of("baselines", globals())

# %% [markdown]
# ## The runs
#
# The network is our briefly trained ResNet-26, and the streams are those of
# [AEA's Table 1](aea_table_01_cifar10). To TENT, AEA, EATA and SAR we add seven more methods:
# DeYO {cite}`lee2024deyo`, COME {cite}`zhang2025come`, ROID {cite}`marsden2024roid`,
# CMF {cite}`lee2024cmf`, AdaDEM {cite}`ma2025adadem`, NCTTA {cite}`chen2026nctta` and
# ZeroSiam {cite}`chen2026zerosiam`. EATA and SAR are that table's starred rows, whose thresholds
# suit ten classes.
#
# Each rate is the one that `lab.tune` chooses, on three corruptions that no table tests. Every
# other option keeps [its default](../guide/methods), so a method could do better still.
# [What helps?](what_helps) has some of these rows with a finer grid of rates.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "baseline")
contenders = {
    "TENT": ("tent", {}),
    "EATA*": ("eata", {"protocol": "standard", "optimizer": "nesterov"}),
    "SAR*": ("sar", {"protocol": "standard"}),
    **{report.title(name): (name, {}) for name in ["deyo", "come", "roid", "cmf", "aea"]},
    **{report.title(name): (name, {}) for name in ["adadem", "nctta", "zerosiam"]},
}
runs = {"Source": cifar.runs("source"), "BN": cifar.runs("bn")}
tuning = lab.tuning(cifar, contenders)
runs |= tuning.runs_on(cifar)

# %% [markdown]
# ## The result

# %% tags=["remove-input"]
rows = lab.records(runs)
lead = {label: report.margin(rows, label, "TENT") for label in contenders if label != "TENT"}
errors = report.mean_errors(rows)["mean"][list(contenders)].sort_values()
report.checked(
    lab,
    f"""
    **CMF and ROID do best**, ahead of tuned TENT by {lead["CMF"].mean:.1f} and
    {lead["ROID"].mean:.1f} points. All eleven lie within {errors.max() - errors.min():.1f} points
    of each other. Both leaders also learn from augmented copies of the images, which
    [takes more time](speed).

    This is one network and one seed, which is too little to tell AEA from tuned TENT
    ({lead["AEA"].text()}). [Another page](aea_step_length) compares those two with three seeds.
    """,
    set(errors.index[:2]) == {"CMF", "ROID"},
    lead["CMF"].sign == lead["ROID"].sign == 1,
    lead["AEA"].sign == 0,
)

# %%
report.error_table(rows, benchmark=cifar, against="TENT")

# %% tags=["hide-input"]
cells = {
    "Tuned rate": {label: best["lr"] for label, best in tuning.best.items()},
    "Lead over TENT": lead,
}
report.Table(
    pd.DataFrame(cells),
    "Leads are points of accuracy, ± the 95 % interval. None is corrected for the number of "
    "comparisons.",
    title="Each method's tuned learning rate, and its lead over TENT",
    formats="{:g}",
)

# %% [markdown]
# ## How much the rate matters

# %% tags=["hide-input"]
held_out = report.by_rate(tuning.records)
axes = report.panels(4, rows=3, height=1.7, sharex=True, sharey=True)
peak = held_out.groupby(["row", "Learning rate"]).accuracy.mean().max()
axes[0, 0].set(xscale="log", ylim=(peak - 8, peak + 1))
report.small_multiples(axes, held_out, "Learning rate", "accuracy", marker="o")
report.figure(
    axes,
    "Mean accuracy on the three held-out corruptions, by learning rate. The pale lines are the "
    "other methods. A line leaves the plot where it is over 8 points below the best.",
    "The streams are as long as the test's, and have its seed.",
)

# %% [markdown]
# ## Put your method beside them
#
# In these lines, only the runs of `MyMethod` are computed. The others are read.
#
# ```python
# lab = Lab(results="my_results")
# cifar = lab.benchmark("cifar10_c", "baseline")
# methods = {"TENT": "tent", "DeYO": "deyo", "ROID": "roid", "Mine": MyMethod}
# runs = {label: cifar.runs(m, **lab.tune(cifar, m)) for label, m in methods.items()}
# report.error_table(lab.records(runs), benchmark=cifar, against="TENT")
# ```
#
# [Try a new method](guide_new_loss) shows how to write one.

# %% tags=["remove-input"]
report.remake(lab)
