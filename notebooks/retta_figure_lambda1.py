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

# %% tags=["runs"]
runs = {"ReTTA": lab.benchmark("mild", "short").runs("retta")}  # those of Table 1

# %% [markdown]
# ## The result
#
# The paper plots $-\ln \lambda_1$, which is infinite at $\lambda_1 = 0$. We show $\lambda_1$
# itself. A batch of which DeYO keeps nothing has none.

# %% tags=["hide-input"]
records = lab.records(runs)
frame = report.by_batch(records).dropna(subset="ssm_weight")
family = {name: group for group, names in FAMILIES.items() for name in names}
frame["family"] = frame.corruption.map(family).fillna("held out")
frame["corruption"] = frame.corruption.str.replace("_", " ")
axes = report.panels(height=4.2)
look = {"palette": "colorblind", "fliersize": 1.5}
sns.boxplot(frame, x="ssm_weight", y="corruption", hue="family", ax=axes, **look)
axes.set(xlabel="λ₁ (no unit)", ylabel="")
report.figure(
    axes, "The quartiles and range of λ₁ over the batches.", report.caption(records, "mild")
)

# %% tags=["remove-input"]
weights = frame.ssm_weight
report.Prose(f"""
Over {len(weights):,} steps λ₁ has a median of {weights.median():.3f}. It is 1 on
{100 * (weights == 1).mean():.0f} % of them, and 0, to three decimals, on
{100 * (weights == 0).mean():.0f} %.
""")

# %% [markdown]
# ## The claims
#
# The margin is the mean $\lambda_1$ on each kind of noise, less that on contrast.


# %% tags=["hide-input"]
def mean_weight(record: Record) -> float:
    return np.nanmean(record.column("ssm_weight"))


by_stream = report.amount(records["ReTTA"], mean_weight)
means = by_stream.values.unstack("corruption")
claims = []
if "contrast" in means and (noises := [name for name in FAMILIES["noise"] if name in means]):
    leads = means[noises].sub(means["contrast"], axis=0).stack()
    used = [r for r in by_stream.records if r.run.shift.corruption in (*noises, "contrast")]
    claims.append(
        report.Claim(27, "λ₁ is higher on noise than on contrast", report.Margin(leads, used))
    )
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
