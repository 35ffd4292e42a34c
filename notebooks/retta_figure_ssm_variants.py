# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA's forms of score matching
#
# With the score $s = -\nabla_x E$, a random direction $v$ and the curvature $q = -v^\top
# (\nabla_x^2 E)\, v$, there are three losses with one expectation
# {cite}`hyvarinen2005score,song2019sliced`:
#
# $$
# \underbrace{q + \tfrac12 (v \cdot s)^2}_{\text{sliced}} \qquad
# \underbrace{q + \tfrac12 \lVert s \rVert^2}_{\text{variance reduced}} \qquad
# \underbrace{-\operatorname{tr} \nabla_x^2 E + \tfrac12 \lVert s \rVert^2}_{\text{plain}}
# $$ (score-matching-forms)
#
# The slides print the curvature with the other sign, which is [not score matching](chapter_notes).
# **Does the form matter, and does the sign?**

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
import pandas as pd

from tta import report
from tta.runs import Lab

lab = Lab.of("retta_figure_ssm_variants", globals())

# %% [markdown]
# ## The runs
#
# An exact trace costs a backward pass for each input value, and the slides do not say how it was
# done. We average four random probes. The row "None" has no score matching at all.
#
# We run the printed sign on whole streams. With the corrected sign,
# [ReTTA's rule](retta_figure_lambda1) gives score matching almost no weight on this network, so we
# run that sign only on short streams.

# %% tags=["runs"]
stream = lab.benchmark("mild", "grid")
forms = {"Sliced": "ssm", "Variance reduced": "ssm_vr", "Plain": "sm"}
runs = {label: stream.runs("retta", score_matching=form) for label, form in forms.items()}
runs["None"] = stream.runs("retta", ssm_weight=0)
gate_runs = {report.title(name): stream.runs(name) for name in ("deyo", "source")}

# %% [markdown]
# ## The result

# %% tags=["hide-input"]
rows = report.blocks(lab.records(runs))
gains = {
    sign: {form: report.margin(rows[sign], form, "None") for form in forms} for sign in streams
}
axes = report.panels(2, height=2.0, sharex=True, sharey=True)
for panel, (sign, own) in zip(axes, gains.items(), strict=True):
    means, widths = [gain.mean for gain in own.values()], [gain.half_width for gain in own.values()]
    panel.axvline(0, color="grey", linewidth=0.8)
    panel.errorbar(means, list(forms), xerr=widths, fmt="o", color=report.colour("ReTTA"))
    panel.set(title=f"With the {sign} sign", xlabel="Gain over no score matching (points)")
    panel.set_ylim(len(forms) - 0.5, -0.5)
report.figure(
    axes,
    "What each form adds to DeYO and TCC. A bar is the 95 % interval.",
    " ".join(report.caption(rows[sign], stream) for sign, stream in streams.items()),
)

# %% tags=["remove-input"]
sliced = gains["printed"]["Sliced"]
by_corruption = {name: sliced.only([name]) for name in sliced.corruptions}
best = max(by_corruption, key=lambda name: by_corruption[name].mean)
report.checked(
    lab,
    f"""
    With the printed sign, sliced score matching adds {sliced:points} on average, which we cannot
    tell from nothing. On Gaussian noise, where [its weight is largest](retta_figure_lambda1), it
    adds {by_corruption[best]:points}. That is only a hint: it is from one seed, and we picked that
    corruption out of four after seeing the results.

    The printed sliced form squares each product $v_i s_i$ by itself. Summed over thousands of
    pixels, that is close to the variance-reduced form, so those two can hardly differ.
    """,
    sliced.sign == 0,
    best == "gaussian_noise",
    by_corruption[best].sign > 0,
)

# %% [markdown]
# A form can matter only where it gets a weight. A row that gets none is "None" under another name.

# %% tags=["hide-input"]
columns = {
    "on": "Batches with λ₁ > 0 (%)",
    "share": "Length of λ₁·g_S (% of g_E)",
    "ssm_cosine": "Cosine of g_S with g_E",
}
lines = {}
for sign in streams:
    steps = report.by_batch(rows[sign]).dropna(subset="ssm_ratio")
    steps["share"] = 100 * steps.ssm_weight * steps.ssm_ratio
    steps["on"] = 100 * (steps.ssm_weight > 0)
    for form, own in steps.groupby("row", sort=False):
        lines[f"{form}, {sign}"] = own[list(columns)].mean().rename(columns)
report.Table(
    pd.DataFrame(lines).T.map(lambda mean: f"{mean:.2f}".replace("-", "−")),
    "Means over the batches. g_S is the gradient of score matching, and g_E that of entropy.",
    title="What score matching does to the step",
)

# %% tags=["hide-input"]
report.accuracy_table(rows["printed"], benchmark=streams["printed"])

# %% [markdown]
# ## The claims
#
# The primary part has the sign as printed, which is the paper's own formula. We fixed that before
# we ran the whole streams, but after seeing both signs on short ones.

# %% tags=["hide-input"]
claims = []
for sign, baseline in report.blocks(lab.records(gate_runs)).items():
    gate = report.Gate.of(baseline, "DeYO", still="Source")
    for other, theirs in (("Plain", None), ("Variance reduced", pd.Series({"mean": 0.1}))):
        ours = report.margin(rows[sign], "Sliced", other)
        text = f"With the {sign} sign, the sliced form beats the {other.lower()} one"
        claims.append(report.Claim(29, text, ours, theirs, gate=gate, primary=not claims))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
