# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How we judge a claim
#
# A claim says that one number exceeds another: for instance, that AEA is more accurate than TENT.
# We run both on the same images in the same order, and call the difference the *margin*. **How sure
# is that margin, and when may it count for a paper or against it?**
#
# One rule answers for every claim. We knew most of the margins when we set its limits, its grades
# and each claim's primary part.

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

import numpy as np
import pandas as pd

from tta import report
from tta.runs import Lab

lab = Lab.of("verdict_rule", globals())

# %% [markdown]
# ## The interval
#
# The corruptions are fixed, as in the papers. A margin's 95 % interval covers two things that could
# have been otherwise: which images are in the test set, and the order in which they came. It does
# not cover another checkpoint, other corruptions, or another draw of the noise.
#
# Take the difference between the two methods on each batch, averaged over the corruptions. The
# scatter of those differences gives the *batch error* $b$, the standard error of one seed's margin.
# With $S$ seeds, whose margins have the standard deviation $s$, the variance of their mean is taken
# to be
#
# $$
# \underbrace{f \, b^2}_{\text{images}}
#   + \underbrace{\frac{\max(s, \, k \, b)^2}{S}}_{\text{order}} .
# $$ (margin-variance)
#
# - **Images.** $f$ is the stream's length over the test set's. All seeds draw on one test set, so
#   more seeds do not shrink this term. It errs on the large side, since $b$ also holds some of the
#   luck of the order.
# - **Order.** Two or three seeds give a poor estimate $s$, and one gives none. So we assume a
#   spread of at least $k = 1.3$ batch errors. Under label shift, or with no reset between
#   corruptions, early luck lasts. There $k = 2.6$, and one seed gives no interval at all.
#
# The interval is Student's, with Welch and Satterthwaite's degrees of freedom. Where $s$ exceeds
# $k b$, the whole second term has $S - 1$ of them. That is an approximation: if three seeds truly
# spread several times as far as $k b$, the interval is a little too narrow. So is one seed's where
# a method fails, as TENT does on [a GroupNorm network](what_helps), and then by more.
#
# A *probe*, which looks at fixed test images between batches, gets its first term from leaving out
# each sixteenth of those images in turn, and its second from the seeds alone. A video has only one
# order, and is left out in eight stretches.
#
# ## The verdict
#
# The published margin is taken over the corruptions that we ran. If the paper gives only a mean
# over more of them, we compare no sizes.
#
# | The interval | Verdict |
# |---|---|
# | lies above zero, and reaches the published margin if there is one | held |
# | lies above zero, and below the published margin | held with a smaller margin |
# | lies within ±0.3 points, and below the published margin if there is one | no difference |
# | lies below zero | reversed |
# | does none of these, or there is no interval | not resolved by these runs |
#
# Where two lines fit, "no difference" comes first. Its band is half of the smallest lead in either
# paper's main tables, and applies only to margins in points.
#
# Two kinds of claim have tests of their own.
#
# - **"In every case"**, such as "the best on each style", holds if every case's interval lies above
#   zero. It is reversed if one lies below zero, even allowing for the number of cases (Bonferroni).
# - **"No worse than"** holds if the interval lies above minus a tolerance, and is reversed if it
#   lies below that. The tolerance is 0.1 for a λ₁ of "about 1", or half of TENT's deviation over
#   seeds. A deviation uses the seeds up, so its interval comes from how the corruptions differ.
#   They share their seeds, and the tolerance is itself an estimate, so that interval is too narrow.
#
# ## Not tested
#
# Most of our streams, and many of our networks, are smaller than the papers'.
# Before any verdict, one gate asks whether
# they can test the claim at all. It never looks at who won. A claim is **not tested** if
#
# 1. **the baseline does not work here.** The rival, or else the method that the paper builds on,
#    must beat a row that learns nothing, with an interval above zero (or a mean, where there is no
#    interval). That row is BN where the paper has one, and else the unadapted model. For
#    [MEMO's network and the ViT-Tiny](retta_table_02_label_shift) this is asked on held-out
#    corruptions.
# 2. **an added term is inactive.** ReTTA's score matching, with its weight, must average 5 % of
#    the length of entropy's gradient. AEA's LCS must have a confident sample on 5 % of its steps.
# 3. **the stream is too short.** It needs 5,000 images of each corruption, which is half of the
#    shortest corrupted stream in either paper. A whole style or video is long enough.
# 4. **the paper has no such lead itself** on the corruptions that we ran.
# 5. **the test cannot decide.** [AEA's memory](aea_table_18_memory) and [our forms of score
#    matching](retta_figure_ssm_variants) come out as they do by construction, and [the curves of
#    Theorem 1](retta_figure_theorem) turn on a value that the paper does not give.
#
# A claim that compares no methods needs no baseline, and one about the unadapted model
# needs no length. These limits are conventions. We print the margin all the same, so that you can
# apply your own.
#
# ## How near the runs are to the paper
#
# Every part of a claim has one of three grades. It follows from the runs' data and weights, alike
# for a paper and against it.
#
# - **Own network.** The runs use the paper's data, or a sample of it, and weights that it used or
#   that its authors published. Any verdict is possible.
# - **Same data.** They use the paper's data and kind of norm layer, with other weights. Any verdict
#   is possible, but sizes are compared only if the unadapted errors are within 5 points.
# - **Analogue.** They use other data, or a loss that we had to invent. The verdict is "not tested",
#   and the row says whether the result agrees, disagrees or is unclear.
#
# Where sizes are not compared, a lead is "held" whatever its size, and the row says "a direction
# only". That is always so on TinyImageNet, whose released images are other photographs than ours,
# and on PACS, where our network and its inputs are smaller.
#
# ## One verdict for each claim
#
# A claim has several parts, and only its *primary* part is counted. That is one with the highest
# grade among those that pass the gate. It tests the claim's own words, at the paper's learning
# rates. A result with tuned rates stands beside it, and never replaces it. A reversal names its
# main limit. The other parts stand beneath on [the page of claims](claims), whichever way they
# went.
#
# With many tests, some succeed by luck. So we hold the false discovery rate at 5 % over the tested
# primary parts, by Benjamini and Hochberg's procedure. One that fails it becomes "not resolved",
# and says why. The other parts are not corrected.
#
# ## Is the interval right?
#
# Where we have three seeds, we can hide two, and see whether the interval from the third holds
# their mean. We do that for every pair of methods, on every corruption by itself and on their mean.

# %% tags=["runs"]
settings = {
    "CIFAR-10, shuffled": (lab.benchmark("cifar10_c"), ["bn", "tent", "shot", "aea"]),
    "CIFAR-100, shuffled": (lab.benchmark("cifar100_c"), ["bn", "tent", "shot", "aea"]),
    "TinyImageNet, a part": (lab.benchmark("tinyimagenet_c", "spread"), ["tent", "aea"]),
    "Label shift": (
        lab.benchmark("label_shift_gn", corruptions=["zoom_blur", "fog"]),
        ["tent", "deyo", "eata"],
    ),
    "Label shift, a part": (lab.benchmark("label_shift_gn", "match"), ["source", "tent", "aea"]),
}
runs = {
    (name, method): benchmark.runs(method)
    for name, (benchmark, methods) in settings.items()
    for method in methods
}


# %% tags=["hide-cell"]
from scipy import stats


def one_seed_checks(margin: report.Margin) -> list[dict]:
    """Each seed against the others, as if every stream were shuffled."""
    seeds, run = margin.values.index.unique("seed"), margin.records[0].run
    checks = []
    for seed in seeds if len(seeds) > 1 else []:
        alone, others = margin.only(seeds=[seed]), margin.only(seeds=seeds.drop(seed))
        half_width = alone.half_width
        if alone.why_no_interval:  # under label shift: what the rule would give if it did
            error = alone.batch_error * np.sqrt(run.share_of_test_set + 1.3**2)
            half_width = stats.t.ppf(0.975, len(alone.records[0].batches["samples"]) - 1) * error
        checks.append(
            {
                "batch variance": alone.batch_error**2,
                "seed variance": margin.repeats.var(),
                "holds": abs(alone.mean - others.mean) <= half_width,
                "resolved": abs(alone.mean) > half_width,
                "same side": alone.mean * others.mean > 0,
            }
        )
    return checks


# %% tags=["hide-input"]
lines = {}
for name, rows in report.blocks(lab.records(runs)).items():
    margins = [report.margin(rows, *pair) for pair in itertools.combinations(rows, 2)]
    margins += [margin.only([one]) for margin in margins for one in margin.corruptions]
    checks = pd.DataFrame([check for margin in margins for check in one_seed_checks(margin)])
    if len(checks):
        ratio = np.sqrt((checks["seed variance"] / checks["batch variance"]).mean())
        resolved = checks[checks.resolved]
        lines[name] = {
            "Intervals": len(checks),
            "s / b": ratio,
            "Hold the other seeds' mean (%)": 100 * checks.holds.mean(),
            "Exclude zero": len(resolved),
            "Of those, the other seeds agree in sign": resolved["same side"].sum(),
        }
report.Table(
    pd.DataFrame.from_dict(lines, orient="index"),
    "One-seed intervals with k = 1.3, against the other seeds. s / b is a root mean square. The "
    "pairs share runs, so the intervals are not independent.",
    title="How well one seed's interval holds",
    formats={"s / b": "{:.2f}"},
)

# %% [markdown]
# Under label shift these intervals are too narrow, which is why the rule gives none there from one
# seed. We chose both values of $k$ after looking at this table's $s / b$, so it is a check on the
# formula and not an independent test. Other seeds meet the same test set, so it cannot check the
# term for the images.
#
# The project's tests check both terms on simulated records, where the true margin is known. They
# cover one, two and three seeds, label shift, and a probe (`tests/report/test_coverage.py`).

# %% tags=["remove-input"]
report.remake(lab)
