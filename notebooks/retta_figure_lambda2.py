# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The weight of TCC
#
# TCC takes the predicted class as a label. Too little changes nothing, and too much may lock in
# the model's mistakes:
#
# $$
# \mathcal{L} = \mathcal{L}_\text{EM} + \lambda_1 \mathcal{L}_\text{SSM}
#   - \lambda_2 \, \overline{\ln p_{\hat{y}}}
# $$ (lambda-2)
#
# **Does accuracy peak at the paper's $\lambda_2 = 1$?** Its text gives no grid, so ours is our own.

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
from tta import report
from tta.runs import Lab

lab = Lab.of("retta_figure_lambda2", globals())

# %% tags=["runs"]
mild, weights = lab.benchmark("mild", "costly"), [0.0, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0]
runs = {f"λ₂ = {weight:g}": mild.runs("retta", tcc_weight=weight) for weight in weights}
runs["DeYO"] = mild.runs("deyo")
another = mild.with_another_seed()
runs |= {f"λ₂ = {weight}, again": another.runs("retta", tcc_weight=weight) for weight in (1, 16)}

# %% [markdown]
# ## The result

# %% tags=["hide-input"]
records = lab.records(runs)
repeats = {label: records.pop(label) for label in runs if label.endswith("again")}
frame = report.errors(records)
frame["λ₂"] = frame.row.map({f"λ₂ = {weight:g}": weight for weight in weights})
frame["row"] = frame.row.where(frame.row == "DeYO", "ReTTA")
axes = report.panels()
report.lines(axes, frame, "λ₂", "accuracy", marker="o")
axes.set_xscale("symlog", base=2, linthresh=0.5, linscale=0.5)
axes.set_xticks(weights, [f"{weight:g}" for weight in weights])
axes.set(xlabel="λ₂ (no unit)", xlim=(-0.1, 20))
report.figure(
    axes, "ReTTA's mean accuracy against λ₂, with DeYO as a level.", report.caption(records, "mild")
)

# %% [markdown]
# ## The claims
#
# Margins are points of accuracy.

# %% tags=["hide-input"]
claims = [
    report.Claim(28, f"λ₂ = 1 beats {other}", report.margin(records, "λ₂ = 1", other))
    for other in (f"λ₂ = {weight:g}" for weight in weights if weight != 1)
]
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.Prose(f"With another seed, λ₂ = 1 leads λ₂ = 16 by {report.margin(repeats, *repeats)}.")

# %% [markdown]
# At `reduced` scale accuracy is still rising at the end of the grid, against the paper. One
# reading, which these runs do not prove: a larger $\lambda_2$ is also a longer step, and our 40
# steps want longer ones than the paper's 782.

# %% tags=["remove-input"]
report.remake(lab)
