# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA and collapse
#
# Under label shift, three quarters of ReTTA's published lead with GroupNorm come from two
# corruptions. [We infer](chapter_notes) that DeYO sometimes collapses there, and that ReTTA does
# not. A collapse is a matter of luck in the order of the classes, so one run says little.
# **Over many orders, does ReTTA collapse less often than DeYO?**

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

lab = Lab.of("retta_figure_collapse", globals())

# %% [markdown]
# ## The runs
#
# We need a stream on which DeYO collapses with some seeds. For the gate of [Table
# 2](retta_table_02_label_shift) it ran on the three held-out corruptions, with MEMO's GroupNorm
# network and the paper's rate. It collapsed only on Gaussian blur, so we take that stream and the
# same seeds.
#
# We fixed this before running ReTTA on it.

# %% tags=["runs"]
stream = lab.benchmark("label_shift_gn_cifar10", "many_seeds").replace(
    corruptions=["gaussian_blur"]
)
runs = {
    "Source": stream.runs("source"),
    "DeYO": stream.runs("deyo"),
    "DeYO + TCC": stream.runs("retta", ssm_weight=0),
    "ReTTA": stream.runs("retta"),
}

# %% [markdown]
# ## The result
#
# Does ReTTA prevent a collapse under label shift? Each method adapts MEMO's GroupNorm network to
# blurred CIFAR-10, in the same orders of the classes. ReTTA is DeYO with two more terms, TCC and
# score matching (SSM), and TCC also has a row alone.

# %%
rows = lab.records(runs)
learners = [label for label in rows if label != "Source"]
lost = pd.DataFrame({m: [r.collapsed or r.diverged for r in rows[m]] for m in learners})

# %% tags=["hide-input"]
from scipy.stats import binomtest


def chance(label: str) -> str:
    low, high = binomtest(int(lost[label].sum()), len(lost)).proportion_ci()
    return f"{100 * low:.0f} to {100 * high:.0f}"


cells = {
    label: {
        f"Collapses in {len(lost)} runs": lost[label].sum(),
        "Chance of one (%)": chance(label),
        "Accuracy (%)": report.amount(rows[label]).mean,
        "Over DeYO": None if label == "DeYO" else report.margin(rows, label, "DeYO"),
    }
    for label in learners
}
setting = report.caption(rows, stream)
notes = "Both intervals are 95 %; that of the chance is Clopper and Pearson's."
report.Table(pd.DataFrame(cells).T, f"{notes} {setting}", title="Collapses", folded=setting)

# %% tags=["remove-input"]
counts = lost.sum()
lead = report.margin(rows, "ReTTA", "DeYO")
report.checked(
    lab,
    f"""
    **Here ReTTA does not prevent a collapse.** It collapses on each of the {counts["DeYO"]} orders
    on which DeYO does, and in {counts["ReTTA"]} of the {len(lost)} in all. With TCC alone the count
    is {counts["DeYO + TCC"]}. So few runs cannot tell those counts apart, nor the accuracies:
    ReTTA's margin over DeYO is {lead:points}.

    This is one small network, one corruption and one learning rate, with a ReTTA that we wrote from
    its formulas. It gives no verdict on the paper, whose network may behave otherwise.
    """,
    lead.sign == 0 and counts.max() - counts.min() < 6,  # the least split that a coin would reject
    counts["DeYO"] > 0 and lost["ReTTA"][lost["DeYO"]].all(),
    report.ssm_share(rows["ReTTA"]) > 0.05,
)

# %% tags=["hide-input"]
frame = report.by_batch(rows, window=20)
axes = report.panels(len(learners), height=2.6, sharey=True)
unadapted = report.amount(rows["Source"]).mean
for panel, label in zip(axes, learners, strict=True):
    by_seed = frame[frame.row == label].groupby("seed", sort=False)
    for (_, run), collapsed in zip(by_seed, lost[label], strict=False):
        hue = report.colour("AEA" if collapsed else "clean")
        panel.plot(run.batches, run.accuracy, color=hue, linewidth=0.9, zorder=2 + collapsed)
    panel.axhline(unadapted, color="black", linestyle=":", label="Source")
    panel.set(title=label, xlabel="Batches seen", ylim=(0, 100))
axes[0].set_ylabel("Accuracy (%)")
report.figure(
    axes, "Accuracy over the last 20 batches, with a line for each order. Orange runs collapse."
)

# %% [markdown]
# ## Order by order
#
# Only the orders on which one method collapses and the other does not can tell two methods apart.
# If neither is safer, each such order is a toss of a coin. The p-value is the chance of a split at
# least this uneven.


# %% tags=["hide-input"]
def split(first: str, second: str) -> dict[str, float]:
    only_first, only_second = (
        int((lost[a] & ~lost[b]).sum()) for a, b in ((first, second), (second, first))
    )
    tosses = only_first + only_second
    return {
        "Both collapse": (lost[first] & lost[second]).sum(),
        "Only the first": only_first,
        "Only the second": only_second,
        "p": binomtest(only_first, tosses).pvalue if tosses else 1.0,
    }


pairs = [(label, "DeYO") for label in ("DeYO + TCC", "ReTTA")]
pairs.append(("ReTTA", "DeYO + TCC"))
cells = {" and ".join(pair): split(*pair) for pair in pairs}
notes = "Numbers of orders, and McNemar's exact test. No p is corrected for there being three."
table = pd.DataFrame.from_dict(cells, orient="index")
report.Table(table, notes, title="Which orders collapse", formats="{:.2f}")

# %% tags=["remove-input"]
report.remake(lab)
