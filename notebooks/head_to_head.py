# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Head to head, under label shift
#
# [What helps?](what_helps) tunes the methods on shuffled streams. Here the classes come one at a
# time, as in [ReTTA's Table 2](retta_table_02_label_shift), where every method has one learning
# rate. **Which method is best under label shift, when each gets its own best rate?**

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

lab = Lab.of("head_to_head", globals())

# %% [markdown]
# ## The runs
#
# Label shift defeats batch statistics whatever the loss, so the network is MEMO's, with GroupNorm.
# It meets 5,120 images of CIFAR-10 under one corruption of each family, with three seeds. All
# contenders get the same images, order and optimiser. Beside the papers' baselines are two later
# methods, ROID {cite}`marsden2024roid` and CMF {cite}`lee2024cmf`. ReTTA is too costly to tune.
#
# Rates are chosen on three corruptions that no table tests. We add Source, and TENT and AEA at the
# rate of that table.

# %% tags=["runs"]
stream = lab.benchmark("label_shift_gn_cifar10", "match")
methods = ["tent", "eata", "sar", "deyo", "roid", "cmf", "aea"]
contenders = {report.title(name): (name, {"optimizer": "sgd"}) for name in methods}

runs = {"Source": stream.runs("source")}
tuning = lab.tuning(stream, contenders, start=(1e-5, 1e-3))
runs |= tuning.runs_on(stream)
runs |= {f"{report.title(m)}, untuned": stream.runs(m, optimizer="sgd") for m in ("tent", "aea")}

# %% [markdown]
# ## The result

# %%
rows = lab.records(runs)
report.accuracy_table(rows, benchmark=stream, against="TENT")

# %% tags=["remove-input"]
rate = {label: best["lr"] for label, best in tuning.best.items()}
lead = {label: report.margin(rows, label, "TENT") for label in contenders if label != "TENT"}
errors = report.mean_errors(rows)["mean"]
at_lowest = {label: report.amount(tuning.records[label, 1e-5]).mean for label in contenders}
report.checked(
    lab,
    f"""
    **ROID and CMF are far ahead**, by {lead["ROID"].text()} and {lead["CMF"]:points} over tuned
    TENT. They weigh each prediction by its batch's mean prediction. That suits a batch which holds
    one or two classes: even at a rate of 0.00001, they are the best two.

    The shared rate is too high for AEA, which collapses on Gaussian noise. At its own rate, a tenth
    of TENT's, it is ahead of TENT. But TENT does not clearly beat Source here, and AEA's paper
    makes no claim about label shift.
    """,
    set(errors.nsmallest(2).index) == {"ROID", "CMF"} and lead["ROID"].low > 3,
    set(sorted(at_lowest, key=at_lowest.get)[-2:]) == {"ROID", "CMF"},
    report.margin(rows, "AEA, untuned", "TENT, untuned").sign < 0 < lead["AEA"].sign,
    {r.run.shift.corruption for r in rows["AEA, untuned"] if r.collapsed} == {"gaussian_noise"},
    np.isclose(10 * rate["AEA"], rate["TENT"]),
    report.margin(rows, "TENT", "Source").sign == 0,
)

# %% tags=["hide-input"]
report.Table(
    pd.DataFrame({"Tuned rate": rate, "Lead over TENT": lead}),
    "Leads are points of accuracy, ± the 95 % interval. None is corrected for the number of "
    "comparisons.",
    title="Each method's tuned learning rate, and its lead over TENT",
    formats="{:g}",
)

# %% [markdown]
# ## How much the rate matters

# %% tags=["hide-input"]
axes = report.panels(4, rows=2, height=1.7, sharex=True, sharey=True)
axes[0, 0].set_xscale("log")
report.small_multiples(
    axes, report.by_rate(tuning.records), "Learning rate", "accuracy", marker="o"
)
report.figure(
    axes,
    "Mean accuracy on the three held-out corruptions, by learning rate. The pale lines are the "
    "other methods.",
    "The streams are as long as the test's, and have its first seed.",
)

# %% tags=["remove-input"]
report.remake(lab)
