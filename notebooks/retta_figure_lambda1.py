# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # λ₁ by corruption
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
import seaborn as sns

from tta import report
from tta.data.corruptions import FAMILIES
from tta.runs import Lab, Record

lab = Lab.of("retta_figure_lambda1", globals())

# %% [markdown]
# The rule depends on two numbers: the ratio $r = \lVert g_S \rVert / \lVert g_E \rVert$, and the
# cosine $c$ between the gradients.
#
# $$
# \frac{1 - \alpha}{\alpha} = \frac{1 - r c}{r \, (r - c)}
# $$ (lambda-1-geometry)
#
# So a long $g_S$ that leans the way of $g_E$, with $r c \ge 1$, is dropped altogether. Since $r$
# depends on the network, we look at the paper's own for a few batches of each corruption, and at
# the network of [Table 1](retta_table_01_mild) for longer.

# %% tags=["runs"]
benchmarks = {"imagenet_c": "glimpse", "mild": "short"}
runs = {name: lab.benchmark(name, budget).runs("retta") for name, budget in benchmarks.items()}

# %% [markdown]
# ## The result
#
# A batch of which DeYO keeps nothing has no $\lambda_1$.

# %% tags=["hide-input"]
records = lab.records(runs)
family = {name: group for group, names in FAMILIES.items() for name in names}
networks = {name: row[0].run.model.source.architecture for name, row in records.items()}
steps = {n: report.by_batch({n: row}).dropna(subset="ssm_weight") for n, row in records.items()}
settings = " ".join(report.caption({"ReTTA": row}, name) for name, row in records.items())


def by_corruption(column: str, label: str) -> np.ndarray:
    axes = report.panels(2, height=3.8, sharex=True, sharey=True)
    for panel, (name, frame) in zip(axes, steps.items(), strict=True):
        y, hue = frame.corruption.str.replace("_", " "), frame.corruption.map(family)
        look = {"palette": "colorblind", "size": 4, "alpha": 0.7, "jitter": False}
        sns.stripplot(x=frame[column], y=y, hue=hue.fillna("held out"), ax=panel, **look)
        panel.set(xlabel=label, ylabel="", title=networks[name])
    return axes


axes = by_corruption("ssm_weight", "λ₁ (no unit)")
axes[0].set_xscale("symlog", linthresh=1e-6)
axes[0].set(xlim=(-5e-7, 3), xticks=[0, 1e-6, 1e-4, 1e-2, 1])
report.figure(axes, "λ₁, with a point for each batch, on a logarithmic axis that has 0.", settings)

# %% tags=["hide-input"]
axes = by_corruption("ssm_ratio", "Length of SSM's gradient (entropy's = 1)")
axes[0].set_xscale("log")
report.figure(axes, "The ratio r on the same batches.")

# %% tags=["remove-input"]
lines = [
    f"- On {networks[name]}, λ₁ is 0 on {(frame.ssm_weight == 0).sum():,} of {len(frame):,} "
    f"batches, and above 0.1 on {(frame.ssm_weight > 0.1).sum():,}. "
    f"The median r is {frame.ssm_ratio.median():,.0f}, and the median c "
    f"{report.signed(frame.ssm_cosine.median(), 2)}."
    for name, frame in steps.items()
]
report.Prose("\n".join(lines))

# %% [markdown]
# At `reduced` scale the paper's own network shows the paper's pattern: $\lambda_1$ nears 1 on noise
# alone. The small network orders the corruptions by $r$ in much the same way, but $r$ is never
# small enough. Where $\lambda_1$ is 0, ReTTA is DeYO with TCC, so **our CIFAR pages test TCC, and
# say little about score matching**.
#
# One reason for a large $r$ on contrast is BatchNorm. It scales a faint image up, and with it the
# derivative by each pixel, which SSM squares. That is our inference: the runs measure only $r$.
#
# ## The claims
#
# The margin is the mean $\lambda_1$ on each kind of noise, less that on contrast.


# %% tags=["hide-input"]
def mean_weight(record: Record) -> float:
    return np.nanmean(record.column("ssm_weight"))


claims = []
for name, row in records.items():
    means = report.amount(row, mean_weight).values.unstack("corruption")
    if "contrast" in means and (noises := [c for c in FAMILIES["noise"] if c in means]):
        leads = means[noises].sub(means["contrast"], axis=0).stack()
        used = [r for r in row if r.run.shift.corruption in (*noises, "contrast")]
        text = f"{networks[name]}: λ₁ is higher on noise than on contrast"
        claims.append(report.Claim(27, text, report.Margin(leads, used)))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
