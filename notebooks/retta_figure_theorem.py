# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA's Theorem 1 on real images
#
# Suppose that $k$ logits tie for the top, and the other $K - k$ all equal $Z$. Energy then fixes
# entropy. With $q = (K - k)\, e^{Z + E}$, the mass on the low classes,
#
# $$
# H = -(1 - q) \ln \frac{1 - q}{k} - q \, (Z + E) .
# $$ (theorem-curves)
#
# [The chapter on ReTTA](chapter_retta) checks this identity. Real logits do not lie on two levels.
# **Do real images still follow the curves?**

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
import math

import pandas as pd
import torch

from tta import report
from tta.losses import two_level_entropy
from tta.runs import Lab, Record

lab = Lab.of("retta_figure_theorem", globals())

# %% [markdown]
# The curves slide along the energy axis with $Z$, and the slides give no value. We estimate it from
# the very images that we plot. Each image has a level for all but its five largest logits, the
# logarithm of their mean exponential, and $Z$ is the median of those levels.

# %% tags=["runs"]
in_the_paper = lab.corruptions or ["contrast", "jpeg_compression"]
stream = lab.benchmark("imagenet_c", "baseline").replace(corruptions=in_the_paper)
after = stream.probing("confidence", after=[stream.batches])
runs = {
    "Source": stream.probing("confidence", after=[0]).runs("source"),
    "ReTTA": after.runs("retta", base="sar"),
}

# %% tags=["hide-cell"]
records = lab.records(runs)
classes = stream.classes


def curve(images: pd.DataFrame, energies: torch.Tensor, tied: int) -> torch.Tensor:
    return two_level_entropy(energies, tied, classes, images.low_logit.median())


# %% [markdown]
# ## The result

# %%
frame = report.probed(records)
groups = frame[frame.seed == stream.seeds[0]].groupby(["row", "corruption"], sort=False)
shape = {"rows": len(records), "height": 2.6, "sharex": True, "sharey": True, "squeeze": False}
axes = report.panels(len(stream.corruptions), **shape)
for panel, ((label, corruption), images) in zip(axes.flat, groups, strict=True):
    report.energy_entropy(panel, images)
    energies = torch.linspace(images.energy.min(), images.energy.max() + 1, 400)
    for tied, style in zip((1, 2, 3, 5), ("-", "--", "-.", ":"), strict=True):
        panel.plot(energies, curve(images, energies, tied), "k" + style, label=f"k = {tied}")
    name, level = corruption.replace("_", " "), images.low_logit.median()
    panel.set_title(f"{label}, {name}, Z = {level:.2f}")
    panel.locator_params(axis="x", nbins=5)
    panel.label_outer()
report.figure(
    axes,
    "Theorem 1's curves over the probed images, unadapted and after ReTTA on SAR, with the first "
    "seed. Wrong answers are grey crosses.",
    report.caption(records, stream),
)

# %% [markdown]
# ## The claims
#
# "Between" is from the curve of $k = 1$ to that of $k = 5$, give or take the records' rounding.
# That band and the bar of one half are our choices, and the margin is the percentage of images in
# the band, less 50. An image to the right of every curve counts as outside. For its distance, we
# take the curve's height there to be $\ln K$.
#
# Both margins move with our estimate of $Z$, and the theorem says nothing of logits that are not on
# two levels. So we show them, and give no verdict. We withdrew this test after seeing its results,
# which were for the paper on our small network, and are mixed here.


# %% tags=["hide-input"]
def heights(record: Record) -> pd.DataFrame:
    images = pd.DataFrame(record.probed)
    energies = torch.tensor(images.energy.to_numpy())
    return images.assign(lowest=curve(images, energies, 1), highest=curve(images, energies, 5))


def most_between(record: Record) -> float:
    images = heights(record)
    return 100 * images.entropy.between(images.lowest - 0.005, images.highest + 0.005).mean() - 50


def right_ones_nearer(record: Record) -> float:
    images = heights(record).fillna(math.log(classes))
    distance = (images.entropy - images.lowest).abs()
    return distance[images.correct == 0].mean() - distance[images.correct == 1].mean()


gate = report.Gate(objection="The curves depend on a level Z that the paper does not give.")
claims = []
for label, when in {"Source": "Unadapted", "ReTTA": "After ReTTA"}.items():
    between, nearer = (report.amount(records[label], f) for f in (most_between, right_ones_nearer))
    text = f"{when}: over 50 % of the images lie between the curves"
    claims.append(report.Claim(26, text, between, gate=gate, primary=label == "Source"))
    text = f"{when}: right answers lie nearer to the curve of k = 1 than wrong ones"
    claims.append(report.Claim(26, text, nearer, unit="nats", gate=gate))
report.verdicts(lab.scale, *claims)

# %% [markdown]
# The curves share one $Z$, and each image has its own. An image whose logits are all small lies to
# the right of them, with more energy than that $Z$ allows. So the curves can suggest the shape of
# the cloud, and are no bound on it.

# %% tags=["remove-input"]
report.remake(lab)
