# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Figure 2: λ₁ by corruption
#
# ReTTA does not tune the weight of score matching. On each batch it finds the shortest mix $\alpha
# g_E + (1 - \alpha) g_S$ of the gradients of entropy and of SSM, and sets
#
# $$
# \lambda_1 = \max\Bigl(\min\Bigl(\frac{1 - \alpha}{\alpha},\, 1\Bigr),\, 0\Bigr) .
# $$ (lambda-1)
#
# **Does $\lambda_1$ follow the kind of corruption?** The paper finds it near 1 on noise and small
# on contrast.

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
from tta.runs import FAMILIES, Benchmark, Lab, Record

lab = Lab.of("retta_figure_lambda1", globals())

# %% [markdown]
# ## The runs
#
# The rule depends on two numbers: the ratio $r = \lVert g_S \rVert / \lVert g_E \rVert$, and the
# cosine $c$ between the gradients.
#
# $$
# \frac{1 - \alpha}{\alpha} = \frac{1 - r c}{r \, (r - c)}
# $$ (lambda-1-geometry)
#
# So a long $g_S$ that leans the way of $g_E$, with $r c \ge 1$, is dropped altogether. Since $r$
# depends on the network, we look at the paper's own for a few batches of each corruption, and at
# the whole streams of [Table 1](retta_table_01_mild). The paper's network also has that table's
# longer runs: two corruptions with [each sign](chapter_notes) of the curvature, and four with the
# corrected one.

# %% tags=["runs"]
imagenet, mild = lab.benchmark("imagenet_c", "baseline"), lab.benchmark("mild", "baseline")
benchmarks = {
    "ResNet-50": imagenet.replace(images=min(imagenet.images, 20 * 64)),
    "Our small network": mild,
}
runs = {name: benchmark.runs("retta") for name, benchmark in benchmarks.items()}
ends = imagenet.replace(corruptions=["gaussian_noise", "contrast", "jpeg_compression"])
runs["Whole streams"] = ends.runs("retta")

# %% [markdown]
# ## The result
#
# $\lambda_1$ is the weight that ReTTA gives to score matching, anew on each batch. The panels are
# our small network with [each sign](chapter_notes) of that term, and a few batches of the paper's
# ResNet-50. A batch of which DeYO keeps nothing has no $\lambda_1$.

# %% tags=["hide-input"]
import seaborn as sns

records = lab.records(drawn)
family = {name: group for group, names in FAMILIES.items() for name in names}
steps = {n: report.by_batch({n: row}).dropna(subset="ssm_weight") for n, row in records.items()}
settings = " ".join(f"{n}: {report.caption({n: records[n]}, b)}" for n, b in benchmarks.items())


def by_corruption(column: str, label: str) -> np.ndarray:
    axes = report.panels(len(steps), height=3.8, sharex=True, sharey=True)
    for panel, (name, frame) in zip(axes, steps.items(), strict=True):
        y, hue = frame.corruption.str.replace("_", " "), frame.corruption.map(family)
        look = {"palette": "colorblind", "size": 3, "alpha": 0.7, "jitter": False}
        sns.stripplot(x=frame[column], y=y, hue=hue.fillna("held out"), ax=panel, **look)
        panel.set(xlabel="", ylabel="", title=name.replace(", ", ",\n"))
    axes[1].set_xlabel(label)
    return axes


axes = by_corruption("ssm_weight", "λ₁ (no unit)")
axes[0].set_xscale("symlog", linthresh=1e-6)
axes[0].set(xlim=(-5e-7, 3), xticks=[0, 1e-6, 1e-4, 1e-2, 1])
report.figure(axes, "λ₁, with a point for each batch, on a logarithmic axis that has 0.", settings)

# %% tags=["hide-input"]
axes = by_corruption("ssm_ratio", "Length of SSM's gradient (entropy's = 1)")
axes[0].set_xscale("log")
report.figure(axes, "That ratio of lengths, r, on the same batches.")

# %% tags=["remove-input"]
lines = [
    f"- {name}: λ₁ is 0 on {(frame.ssm_weight == 0).sum():,} of {len(frame):,} "
    f"batches, and above 0.1 on {(frame.ssm_weight > 0.1).sum():,}. "
    f"The median r is {frame.ssm_ratio.median():,.0f}, and the median cosine of the gradients "
    f"{report.signed(frame.ssm_cosine.median(), 2)}."
    for name, frame in steps.items()
]
report.Prose("\n".join(lines))

# %% [markdown]
# ### The share of the step
#
# What score matching adds to the step is $\lambda_1 r$ times as long as entropy's gradient. That
# *share* can be large while $\lambda_1$ is tiny. Here it is on longer streams of the paper's
# network, and then on ours.


# %% tags=["hide-input"]
def weights_table(rows: dict[str, list[Record]], stream: Benchmark, title: str) -> report.Table:
    frame = report.by_batch(rows).dropna(subset="ssm_ratio")
    frame["share"] = 100 * frame.ssm_weight * frame.ssm_ratio
    names = frame.corruption.str.replace("_", " ")
    if len(rows) > 1:
        names = frame.row + ": " + names
    groups = frame.groupby(names, sort=False)
    cells = {
        "Steps": groups.size().map(str),
        "Median λ₁": groups.ssm_weight.median().map("{:.2g}".format),
        "Mean λ₁": groups.ssm_weight.mean().map("{:.2g}".format),
        "Mean share (%)": groups.share.mean().map("{:.0f}".format),
    }
    setting = report.caption(rows, stream)
    notes = f"The share is the length of score matching's step, in % of entropy's. {setting}"
    return report.Table(pd.DataFrame(cells).rename_axis(None), notes, title=title, folded=setting)


signs = lab.records(by_sign)
weights_table(signs, as_jpeg, "λ₁ on the paper's network, with each sign")

# %% tags=["remove-input"]
medians = report.by_batch(signs).groupby(["row", "corruption"]).ssm_weight.median()
printed, corrected = (medians[label] for label in by_sign)
report.checked(
    lab,
    f"""
    On Gaussian noise the paper finds λ₁ near 1. On its network, our median is
    {printed["gaussian_noise"]:.2f} with the printed sign and {corrected["gaussian_noise"]:.2f} with
    the corrected one, so the printed sign comes closer. On snow it is far smaller with both. That
    is no test of the paper's figure: we have batches of {as_jpeg.batch_size}, and only
    {as_jpeg.images:,} images.
    """,
    printed["gaussian_noise"] > corrected["gaussian_noise"],
    *(sign.get("snow", 1) < sign["gaussian_noise"] / 5 for sign in (printed, corrected)),
)

# %% tags=["hide-input"]
whole = lab.records(longer)
weights_table(whole, imagenet, "λ₁ on the paper's network, on more corruptions (corrected sign)")

# %% tags=["hide-input"]
as_printed = {"ReTTA": records[PRINTED]}
weights_table(as_printed, mild, "λ₁ on our network, with the printed sign")

# %% tags=["remove-input"]
means = report.by_batch(as_printed).groupby("corruption").ssm_weight.mean()
report.checked(
    lab,
    f"""
    With the printed sign, λ₁ is largest on the three noises and smallest on contrast, which fits
    the paper. But its mean on noise is at most {means.max():.2f}, far from the paper's 1.
    """,
    set(means.nlargest(3).index) == set(FAMILIES["noise"]),
    means.idxmin() == "contrast",
    means.max() < 0.1,
)

# %% tags=["remove-input"]
report.checked(
    lab,
    """
    On our network the corrected sign leaves score matching all but off, so ReTTA there is DeYO with
    TCC. **With that sign, its mild streams say nothing of score matching.**
    """,
    report.ssm_share(records[CORRECTED]) < 0.01,
)

# %% [markdown]
# BatchNorm may be one reason why $r$ depends on the corruption. It scales a faint image up, and
# with it the derivative by each pixel, which SSM squares. That is our inference: the runs measure
# only $r$.
#
# ## The claims
#
# The primary part is from our network's whole streams with the printed sign, the only runs here
# that pass [the gate](verdict_rule). It asks only for the order of the two weights. Their size
# depends on the network, and only long runs on the paper's own could test "about 1".


# %% tags=["hide-input"]
def mean_weight(record: Record) -> float:
    weights = record.column("ssm_weight")
    stepped = record.column("samples") * ~np.isnan(weights)
    return np.nansum(weights * stepped) / stepped.sum()


claims = []
parts = {
    "Whole streams, printed sign": as_printed["ReTTA"],
    "The paper's network, corrected sign": whole["ReTTA"],
    "Whole streams, corrected sign": records[CORRECTED],
}
for name, row in parts.items():
    means = report.amount(row, mean_weight)
    if {"gaussian_noise", "contrast"} <= set(means.corruptions):
        # A margin averages over its corruptions, so twice this mean is their difference.
        ours = 2 * means.only(["gaussian_noise"]).joined(-1 * means.only(["contrast"]))
        text = f"{name}: the mean λ₁ is higher on Gaussian noise than on contrast"
        details = {"unit": "λ₁", "gate": report.Gate(), "primary": not claims}
        claims.append(report.Claim(27, text, ours, **details))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
