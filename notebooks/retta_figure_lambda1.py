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
from tta.runs import FAMILIES, Lab, Record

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
# depends on the network, we look at the paper's own and at ours, on the streams of
# [Table 1](retta_table_01_mild).
#
# We [chose our reading of ReTTA](retta_readings) for its fit to this very figure, on the first
# twenty batches. So this page can only show whether that fit lasts, and the verdicts use the
# batches after those.

# %% tags=["runs"]
four = ["gaussian_noise", "defocus_blur", "contrast", "jpeg_compression"]
imagenet = lab.benchmark("imagenet_c", "baseline", corruptions=four)
benchmarks = {"ResNet-50": imagenet, "Our ResNet-26": lab.benchmark("mild", "baseline")}
runs = {name: benchmark.runs("retta") for name, benchmark in benchmarks.items()}

# %% [markdown]
# ## The result
#
# $\lambda_1$ is the weight that ReTTA gives to score matching, anew on each batch. A batch of which
# DeYO keeps nothing has no $\lambda_1$.

# %% tags=["hide-cell"]
import seaborn as sns

records = lab.records(runs)
family = {name: group for group, names in FAMILIES.items() for name in names}
steps = {n: report.by_batch({n: row}).dropna(subset="ssm_weight") for n, row in records.items()}
settings = " ".join(f"{n}: {report.caption({n: records[n]}, b)}" for n, b in benchmarks.items())


# %%
def by_corruption(column: str, label: str) -> np.ndarray:
    axes = report.panels(len(steps), height=3.8, sharex=True)
    for panel, (name, frame) in zip(axes, steps.items(), strict=True):
        y, hue = frame.corruption.str.replace("_", " "), frame.corruption.map(family)
        look = {"palette": "colorblind", "size": 3, "alpha": 0.5, "jitter": False}
        sns.stripplot(x=frame[column], y=y, hue=hue, hue_order=FAMILIES, ax=panel, **look)
        panel.set(xlabel=label, ylabel="", title=name)
    return axes


axes = by_corruption("ssm_weight", "λ₁ (no unit)")
axes[0].set_xscale("symlog", linthresh=1e-6)
axes[0].set(xlim=(-5e-7, 3), xticks=[0, 1e-6, 1e-4, 1e-2, 1])
report.figure(axes, "λ₁, with a point for each batch, on a logarithmic axis that has 0.", settings)

# %% tags=["remove-input"]
medians = pd.DataFrame(
    {n: own.groupby("corruption").ssm_weight.median() for n, own in steps.items()}
)
on_noise = steps["ResNet-50"].query("corruption == 'gaussian_noise'")
report.checked(
    lab,
    f"""
    **The fit lasts.** Over whole streams of ResNet-50, the median λ₁ is 1 on Gaussian noise and on
    JPEG, and under 0.01 on contrast. Our small network, which had no part in the choice, gives the
    same, and has 1 on all three noises.

    On ResNet-50's noise, λ₁ is 0 on {(on_noise.ssm_weight == 0).sum()} of {len(on_noise)} batches,
    which leaves its mean uncertain. It is 1 on the rest because score matching's gradient is short
    there: a median of {100 * on_noise.ssm_ratio.median():.0f} % of entropy's.
    """,
    medians.reindex(["gaussian_noise", "jpeg_compression"]).eq(1).all(axis=None),
    medians.reindex(["contrast"]).lt(0.01).all(axis=None),
    medians["Our ResNet-26"].reindex(FAMILIES["noise"]).eq(1).all(),
    set(on_noise.ssm_weight) == {0, 1},
)

# %% [markdown]
# ### The share of the step
#
# What score matching adds to the step is $\lambda_1 r$ times as long as entropy's gradient. That
# *share* can be small while $\lambda_1$ is 1, and large while it is tiny.

# %% tags=["hide-input"]
axes = by_corruption("ssm_ratio", "r (entropy's gradient = 1)")
axes[0].set_xscale("log")
report.figure(axes, "The length of score matching's gradient, r, on the same batches.")


# %% tags=["hide-input"]
def weights_table(network: str) -> report.Table:
    frame = steps[network].assign(share=lambda own: 100 * own.ssm_weight * own.ssm_ratio)
    groups = frame.groupby(frame.corruption.str.replace("_", " "), sort=False)
    cells = {
        "Median λ₁": groups.ssm_weight.median(),
        "Mean λ₁": groups.ssm_weight.mean(),
        "Median r": groups.ssm_ratio.median(),
        "Mean share (%)": groups.share.mean(),
    }
    notes = "The share is the length of score matching's step, in % of entropy's."
    formats = dict(zip(cells, ["{:.2g}", "{:.2g}", "{:.3g}", "{:.0f}"], strict=True))
    frame = pd.DataFrame(cells).rename_axis(None)
    return report.Table(frame, notes, title=f"λ₁ on {network}", formats=formats)


weights_table("ResNet-50")

# %% tags=["hide-input"]
weights_table("Our ResNet-26")

# %% [markdown]
# BatchNorm may be one reason why $r$ depends on the corruption. It scales a faint image up, and
# with it the derivative by each pixel. That is our inference: the runs measure only $r$.
#
# ## The claims
#
# The primary part is the paper's "about 1 on noise", on its own network. We take that to mean a
# mean of at least 0.9.


# %% tags=["hide-input"]
def later_weight(record: Record) -> float:
    weights = record.column("ssm_weight")
    stepped = record.column("samples") * ~np.isnan(weights)
    stepped[: min(20, len(stepped) // 4)] = 0
    return np.nansum(weights * stepped) / stepped.sum()


claims = []
for name, row in records.items():
    means, details = report.amount(row, later_weight), {"unit": "λ₁", "gate": report.Gate()}
    if {"gaussian_noise", "contrast"} <= set(means.corruptions):
        below_one = report.amount(row, lambda r: later_weight(r) - 1).only(["gaussian_noise"])
        text = f"{name}: on Gaussian noise the mean λ₁ is about 1"
        claims.append(
            report.Claim(27, text, below_one, tolerance=0.1, primary=name == "ResNet-50", **details)
        )
        # A margin averages over its corruptions, so twice this mean is their difference.
        ours = 2 * means.only(["gaussian_noise"]).joined(-1 * means.only(["contrast"]))
        text = f"{name}: the mean λ₁ is higher on Gaussian noise than on contrast"
        claims.append(report.Claim(27, text, ours, **details))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
