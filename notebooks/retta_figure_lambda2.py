# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA's weight of TCC
#
# TCC takes the predicted class as a label. Too little changes nothing, and too much may lock in
# the model's mistakes:
#
# $$
# \mathcal{L} = \mathcal{L}_\text{EM} + \lambda_1 \mathcal{L}_\text{SSM}
#   - \lambda_2 \, \overline{\ln p_{\hat{y}}}
# $$ (lambda-2)
#
# **Does accuracy peak at the paper's $\lambda_2 = 1$?**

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

# %% [markdown]
# ## The runs
#
# The paper's text gives no grid, so ours is our own. The streams are two of those of our small
# network in [Table 1](retta_table_01_mild).

# %% tags=["runs"]
WEIGHTS = [0.0, 0.5, 1.0, 2.0, 4.0]
stream = lab.benchmark("mild", "baseline", corruptions=["gaussian_noise", "defocus_blur"])
runs = {f"λ₂ = {weight:g}": stream.runs("retta", tcc_weight=weight) for weight in WEIGHTS}
runs["DeYO"] = stream.runs("deyo")
gate_runs = {"Source": stream.runs("source")}

# %% [markdown]
# ## The result

# %%
rows = lab.records(runs)
over_deyo = [report.margin(rows, f"λ₂ = {weight:g}", "DeYO") for weight in WEIGHTS]
means, widths = [m.mean for m in over_deyo], [m.half_width for m in over_deyo]
axes = report.panels()
axes.axhline(0, color="grey", linewidth=0.8)
axes.errorbar([f"{w:g}" for w in WEIGHTS], means, widths, fmt="o-", c=report.colour("ReTTA"))
axes.set(xlabel="λ₂ (no unit)", ylabel="Lead over DeYO (points)")
report.figure(
    axes,
    "ReTTA's lead over DeYO against λ₂, the weight of TCC. A bar is the 95 % interval.",
    report.caption(rows, stream),
)

# %% tags=["remove-input"]
over_one = [report.margin(rows, f"λ₂ = {weight:g}", "λ₂ = 1") for weight in WEIGHTS if weight != 1]
report.checked(
    lab,
    f"""
    We see no peak at 1, and cannot tell any other value from it. The largest margin over it is
    {max(over_one, key=lambda margin: margin.mean):points}.
    """,
    all(margin.sign == 0 for margin in over_one),
    max(margin.mean for margin in over_one) > 0,
)

# %% [markdown]
# A larger $\lambda_2$ is also a longer step. The paper's streams have five times as many batches as
# ours, and a longer stream may want shorter steps. So its best $\lambda_2$ need not be
# ours.
#
# ## The claims

# %% tags=["hide-input"]
gate = report.Gate.of(rows | lab.records(gate_runs), "DeYO", still="Source")
others = [f"λ₂ = {weight:g}" for weight in WEIGHTS if weight != 1]
leads = {other: report.margin(rows, "λ₂ = 1", other) for other in others}
text = "λ₂ = 1 beats each other value up to 4"
report.verdicts(lab.scale, report.everywhere(28, text, leads, gate=gate, primary=True))

# %% tags=["remove-input"]
report.remake(lab)
