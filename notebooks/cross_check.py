# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A check against another code base
#
# Our other pages change several things at once. The network is often ours, the corrupted images
# are made anew, and the methods are rewritten. When a number differs from a paper's, any of those
# could be the cause.
# **With someone else's network and stream, do we get their numbers?**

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

lab = Lab.of("cross_check", globals())

# %% [markdown]
# ## The runs
#
# Marsden, Döbler and Yang {cite}`marsden2024roid` keep a benchmark of test-time adaptation. One of
# its tests needs only a public network: the GroupNorm ResNet-26 of MEMO's authors
# {cite}`zhang2022memo`. The fifteen corruptions of CIFAR-10-C follow one another with no reset,
# each sorted by class, in batches of 200.
#
# We take the same network and that benchmark's settings, and run our own code. We know of two other
# differences: at `reduced` scale the corrupted images are our own, and our seed sets the order of
# the classes.
#
# We have that benchmark's errors for Source, TENT and ROID. EATA and SAR are here for comparison,
# untuned, and nothing checks their rows. RoTTA has no row: it works by replacing BatchNorm's
# statistics, and this network has none.

# %% tags=["runs"]
stream = lab.benchmark("sorted_cifar10_c", "baseline")
runs = {report.title(m): stream.runs(m) for m in ("source", "tent", "eata", "sar", "roid")}
imagenet = lab.benchmark("imagenet_c", "baseline")
ordinary = imagenet.replace(order="stored", images=min(imagenet.images, 2500))
runs["ImageNet"] = ordinary.runs("source")

# %% [markdown]
# ## The result
#
# Each method adapts a public GroupNorm network to CIFAR-10-C, sorted by class and never reset. The
# quoted errors are from the benchmark of Marsden, Döbler and Yang, on the official images.

# %%
rows = lab.records(runs)
unadapted = {"Source": rows.pop("ImageNet")}
theirs = pd.Series({"Source": 32.7, "TENT": 87.6, "ROID": 15.9})
ours = report.mean_errors(rows)["mean"]
difference = ours[theirs.index] - theirs
cells = pd.DataFrame({"Ours": ours, "Quoted": theirs, "Difference": difference}, index=list(rows))
setting = report.caption(rows)
notes = "Mean online error in %, lower is better; – marks a value that we lack."
report.Table(
    cells,
    f"{notes} {setting}",
    title="Two code bases, one test",
    folded=setting,
    formats={"Difference": "{:+.1f}"},
)

# %% tags=["remove-input"]
gap = difference.abs()
report.checked(
    lab,
    f"""
    **Both code bases find that TENT collapses, and that ROID about halves the error.**

    - Source is {gap["Source"]:.1f} points from theirs. It does not adapt, so its row checks our
      corrupted images, on average and for this network.
    - TENT is {gap["TENT"]:.1f} points from theirs. That says little, since almost any faulty TENT
      would collapse too.
    - ROID is {gap["ROID"]:.1f} points from theirs. This row is the best test of our code,
      since ROID is the only one of the three that adapts without collapsing.

    This is one run of each method, so we cannot say how much of a difference is chance. It does not
    check AEA or ReTTA.
    """,
    0.4 < ours["ROID"] / ours["Source"] < 0.6,
    rows["TENT"][0].collapsed,
)

# %% [markdown]
# ## Corruption by corruption
#
# Time runs from left to right.

# %% tags=["hide-input"]
report.error_table(rows)

# %% [markdown]
# ## Our ImageNet stand-in
#
# We have 5,579 of ImageNet's validation images. The first 2,500 are ordinary ones. Other people
# chose the rest, and they are easier, so the whole sample is easier than ImageNet. Here is the
# unadapted ResNet-50 on the ordinary ones under our corruptions, beside the row that ReTTA's
# Table 1 has for the official files.

# %% tags=["hide-input"]
official = report.published("retta", 1).rename(report.title)
report.accuracy_table(unadapted, official, ordinary)

# %% tags=["remove-input"]
ours = report.errors(unadapted).groupby("corruption").accuracy.mean()
apart = (ours - official.loc["Source"]).abs()
report.checked(
    lab,
    f"""
    The mean is {ours.mean():.1f} %, against {official.loc["Source", "mean"]:.1f}. No corruption is
    more than {apart.max():.1f} points from its official value; the furthest is
    {apart.idxmax().replace("_", " ").replace("jpeg", "JPEG")}.
    """,
)

# %% tags=["remove-input"]
report.remake(lab)
