# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 8: energy, class by class
#
# A gap between two means could come from a few classes. **Do corrupted images have the higher
# energy in every class?**
#
# $$
# \Delta_k = \overline{E(x_\text{corrupted})}^{\;y = k} - \overline{E(x_\text{clean})}^{\;y = k}
# $$ (class-energy-gap)
#
# It need not be so. A network with stored statistics can be very sure of a wrong answer on images
# unlike any it has seen, and a large wrong logit is a low energy too.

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

from tta import report
from tta.runs import Lab, Record

lab = Lab.of("aea_figure_08", globals())

# %% [markdown]
# The paper names no corruption, so we take one from each family. We look at the unadapted model
# twice: with its stored statistics (Source), and with each batch's own (BN), which is where TENT
# and AEA start.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "sweep").probing("energies", after=[0])
runs = {"Source": cifar.runs("source"), "BN": cifar.runs("bn")}

# %% [markdown]
# ## The result
#
# CIFAR-10's classes 0 to 9 are aeroplane, car, bird, cat, deer, dog, frog, horse, ship and truck.

# %%
import seaborn as sns

records = lab.records(runs)
frame = report.probed(records)
frame["Images"] = frame.corrupted.map({0: "Clean", 1: "Corrupted"})
shown = frame.corruption.unique()[:4]
axes = report.panels(2, rows=len(shown), height=1.7, sharex=True, sharey=True, squeeze=False)
for line, corruption in zip(axes, shown, strict=True):
    for panel, method in zip(line, records, strict=True):
        part = frame[(frame.row == method) & (frame.corruption == corruption)]
        look = {"palette": [report.colour("clean"), report.colour("corrupted")], "fliersize": 0}
        sns.boxplot(part, x="label", y="energy", hue="Images", whis=(5, 95), ax=panel, **look)
        panel.set(xlabel="True class", ylabel="Energy (nats)")
        panel.set_title(f"{method}, {corruption.replace('_', ' ')}")
report.figure(
    axes,
    "Energy of clean and corrupted images by class: medians, quartiles, and 5th to 95th centiles.",
    report.caption(records, cifar),
)

# %% tags=["hide-input"]
means = frame.pivot_table("energy", ["row", "corruption", "seed", "label"], "Images")
gaps = (means.Corrupted - means.Clean).rename("gap").reset_index()
by_class = gaps.assign(row=gaps.row + ", " + gaps.corruption.str.replace("_", " "))
report.mean_table(
    by_class,
    "label",
    "gap",
    "The gap in each class, in nats, from the same runs.",
    title="Energy gap by class",
)

# %% [markdown]
# ## The claims
#
# Each class's gap is averaged over the corruptions, and the class with the weakest gap decides the
# claim. The count below the verdicts shows any exception under a single corruption.


# %% tags=["hide-input"]
def gap_in(method: str, label: int) -> report.Margin:
    def gap(record: Record) -> float:
        energy, labels, corrupted = (
            np.array(record.probed[name]) for name in ("energy", "label", "corrupted")
        )
        clean, shifted = (energy[(labels == label) & (corrupted == side)] for side in (0, 1))
        return shifted.mean() - clean.mean()

    return report.amount(records[method], gap)


claims = [
    report.everywhere(
        7,
        f"With {statistics} statistics, corruption raises the energy of every class",
        {f"class {label}": gap_in(method, label) for label in sorted(frame.label.unique())},
        unit="nats",
        gate=report.Gate(),
    )
    for method, statistics in {"Source": "stored", "BN": "batch"}.items()
]
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
positive = (gaps.gap > 0).groupby(gaps.row).agg(["sum", "size"])
report.Prose(
    "Counting each class under each corruption, the gap is positive in {} of {} cases for Source, "
    "and in {} of {} for BN.".format(*positive.loc["Source"], *positive.loc["BN"])
)

# %% tags=["remove-input"]
report.remake(lab)
