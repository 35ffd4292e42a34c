# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which ReTTA did its authors run?
#
# ReTTA has no public code, and its formulas leave three choices open. They change the length of
# score matching's gradient many times over, and with it the weight $\lambda_1$ that ReTTA gives
# that term. The paper's Figure 2 shows $\lambda_1$ on ResNet-50, and $\lambda_1$ needs no labels.
# **Which reading of the formulas gives that figure?**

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
import itertools

import pandas as pd

from tta import report
from tta.runs import Lab

lab = Lab.of("retta_readings", globals())

# %% [markdown]
# ## The rule
#
# | Choice | As the slides print it | The other way |
# |---|---|---|
# | Whose mean the added terms are | the whole batch | the samples that DeYO keeps |
# | What is differentiated by the images | the sum of their energies | the mean, which divides the curvature by their number, and the square by its square |
# | [The sign of the curvature](chapter_notes) | minus | plus, as in Song et al. {cite}`song2019sliced` |
#
# That makes eight readings. Each adapts ResNet-50 on twenty batches of 64 images, for four
# corruptions. The paper says that score matching is used in full on noise, matters on frost and
# JPEG, and is used little on contrast. We turn those words into four tests of the median
# $\lambda_1$, below.
#
# The best reading passes the most tests. Of equals, it is the one with the fewest departures from
# the slides, and then the one whose departures stand highest in the table. If it is less accurate
# than DeYO on whole streams, we also run the second best, and no more. We fixed all this before
# the runs. We had seen both signs with the kept samples' sum, on batches of 16.

# %% tags=["runs"]
TESTS = {
    "gaussian_noise": lambda weight: weight >= 0.9,
    "frost": lambda weight: weight >= 0.1,
    "jpeg_compression": lambda weight: weight >= 0.1,
    "contrast": lambda weight: weight < 0.1,
}
CHOICES = {  # the slides' way first, and the gravest departure first
    "hessian_sign": {"printed sign": "printed", "corrected sign": "corrected"},
    "differentiate": {"summed energy": None, "mean energy": "mean"},
    "average_over": {"whole batch": "batch", "kept samples": "selected"},
}
readings = {}  # from the nearest to the slides to the furthest
for departures in sorted(itertools.product((0, 1), repeat=3), key=sum):
    ways = [list(CHOICES[option].items())[k] for option, k in zip(CHOICES, departures, strict=True)]
    words, values = zip(*ways, strict=True)
    readings[", ".join(words).capitalize()] = dict(zip(CHOICES, values, strict=True))

imagenet = lab.benchmark("imagenet_c", "baseline")
start = imagenet.replace(corruptions=list(TESTS), images=min(imagenet.images, 20 * 64))
runs = {name: start.runs("retta", **options) for name, options in readings.items()}

# %% [markdown]
# ## The result

# %% tags=["hide-input"]
steps = report.by_batch(lab.records(runs))
medians = steps.pivot_table("ssm_weight", "row", "corruption", "median", sort=False)
passed = pd.DataFrame({name: test(medians[name]) for name, test in TESTS.items()})
ranking = passed.sum(axis=1).sort_values(ascending=False, kind="stable")
