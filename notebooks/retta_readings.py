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
# | What is differentiated by the images | the sum of their energies | the mean |
# | [The sign of the curvature](chapter_notes) | minus | plus, as in score matching |
#
# With $B$ images, the mean divides the loss's curvature term by $B$, and its square term by $B^2$.
#
# There are eight readings. Each adapts ResNet-50 on twenty batches of 64 images, for four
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
first_batches = {name: start.runs("retta", **options) for name, options in readings.items()}


def ranked(rows: dict) -> pd.DataFrame:
    """Each reading's median λ₁ and the tests that it passes, from the best reading to the worst."""
    steps = report.by_batch(rows)
    medians = steps.groupby(["row", "corruption"]).ssm_weight.median().unstack()
    medians = medians.loc[list(readings), list(TESTS)]
    passed = sum(test(medians[name]) for name, test in TESTS.items())
    return medians.assign(passed=passed).sort_values("passed", ascending=False, kind="stable")


runs = {("start", name): row for name, row in first_batches.items()}
ranking = ranked(lab.records(first_batches))

in_table_1 = ["gaussian_noise", "defocus_blur", "contrast", "jpeg_compression"]
four = lab.benchmark("imagenet_c", "baseline", corruptions=in_table_1)
whole_streams = {"DeYO": four.runs("deyo"), "DeYO + TCC": four.runs("retta", ssm_weight=0)}
whole_streams |= {name: four.runs("retta", **readings[name]) for name in ranking.index[:2]}
runs |= {("whole", name): row for name, row in whole_streams.items()}

# %% [markdown]
# ## The result
#
# ReTTA's formulas can be read in eight ways. The paper has λ₁, the weight of score matching, near 1
# on noise, substantial on frost and JPEG, and small on contrast.

# %%
rows = lab.records(first_batches)
cells = ranking.rename_axis(index=None, columns=None)
cells.columns = ["Noise (≥ 0.9)", "Frost (≥ 0.1)", "JPEG (≥ 0.1)", "Contrast (< 0.1)", "Passed"]
setting = report.caption({"ReTTA": rows[ranking.index[0]]}, start)
notes = f"The median λ₁ of each reading, best first, with each test in brackets. {setting}"
report.Table(cells, notes, title="λ₁ under each reading", folded=setting, formats="{:.2g}")

# %% tags=["remove-input"]
best, second = ranking.index[:2]
fitting = ranking.index[ranking.passed == len(TESTS)]
corrected = ranking.filter(like="Corrected sign, mean", axis=0)
summed = ranking.filter(like="summed", axis=0).gaussian_noise
report.checked(
    lab,
    f"""
    **Two readings give the paper's figure. Both have the printed sign, and differentiate the mean
    energy.** With the sum, the median λ₁ on noise is at most {summed.max():.2f}. With the corrected
    sign and the mean, its median there is 0, and only that test fails.

    The nearer of the two to the slides averages over the whole batch. That is the default of
    `retta`, and what "ReTTA" means on every other page. We know the figure only by the paper's
    words, and other readings than these eight may fit them too.
    """,
    list(fitting) == [best, second],
    all(name.startswith("Printed sign, mean energy") for name in fitting),
    (corrected.gaussian_noise == 0).all() and (corrected.passed == 3).all(),
    start.runs("retta") == first_batches[best] and best.endswith("whole batch"),
)

# %% tags=["hide-input"]
import seaborn as sns

steps = report.by_batch(rows).dropna(subset="ssm_weight")
axes = report.panels(len(TESTS), height=3.2, sharex=True, sharey=True)
for panel, name in zip(axes, TESTS, strict=True):
    own = steps[steps.corruption == name]
    look = {"color": report.colour("ReTTA"), "size": 3, "alpha": 0.5, "jitter": False}
    sns.stripplot(x=own.ssm_weight, y=own.row, order=ranking.index, ax=panel, **look)
    panel.set_xscale("symlog", linthresh=1e-6)
    title = name.split("_")[0].capitalize().replace("Jpeg", "JPEG").replace("Gaussian", "Noise")
    panel.set(title=title, xlabel="λ₁", ylabel="", xlim=(-1e-6, 5), xticks=[0, 1e-3, 1])
report.figure(axes, "λ₁ on each batch, on a logarithmic axis that has 0.")

# %% [markdown]
# ## Do those two beat DeYO?
#
# Labels had no part in the choice. Here are both readings on whole streams. "DeYO + TCC" has no
# score matching, and averages TCC over the whole batch.

# %% tags=["hide-input"]
whole = lab.records(whole_streams)
report.accuracy_table(whole, against="DeYO")

# %% tags=["remove-input"]
first_lead, second_lead = (report.margin(whole, name, "DeYO") for name in (best, second))
report.checked(
    lab,
    f"""
    **These runs show no gain from either.** The first reading's margin over DeYO is
    {first_lead:points}. That is below zero, so we ran the second, whose margin is
    {second_lead:points}. [Table 1](retta_table_01_mild) gives the verdict, from the first.
    """,
    first_lead.mean < 0 and second_lead.mean < 0,
)

# %% tags=["remove-input"]
report.remake(lab)
