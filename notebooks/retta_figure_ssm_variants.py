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
# The slides print the curvature with [the other sign](chapter_notes), and our ReTTA
# [follows them](retta_readings). **Does the form matter?**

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

from tta import report
from tta.runs import Lab

lab = Lab.of("retta_figure_ssm_variants", globals())

# %% [markdown]
# ## The runs
#
# An exact trace costs a backward pass for each input value, and the slides do not say how it was
# done. We average four random probes. The row "None" has no score matching at all.
# The streams are two of those of our small network in [Table 1](retta_table_01_mild).

# %% tags=["runs"]
stream = lab.benchmark("mild", "baseline", corruptions=["gaussian_noise", "defocus_blur"])
forms = {"Sliced": "ssm", "Variance reduced": "ssm_vr", "Plain": "sm"}
runs = {label: stream.runs("retta", score_matching=form) for label, form in forms.items()}
runs["None"] = stream.runs("retta", ssm_weight=0)

# %% [markdown]
# ## The result

# %%
rows = lab.records(runs)
gains = {form: report.margin(rows, form, "None") for form in forms}
means, widths = [gain.mean for gain in gains.values()], [gain.half_width for gain in gains.values()]
axes = report.panels(height=2.0)
axes.axvline(0, color="grey", linewidth=0.8)
axes.errorbar(means, list(forms), xerr=widths, fmt="o", color=report.colour("ReTTA"))
axes.set(xlabel="Gain over no score matching (points)", ylim=(len(forms) - 0.5, -0.5))
report.figure(
    axes,
    "What each form adds to DeYO and TCC. A bar is the 95 % interval.",
    report.caption(rows, stream),
)

# %% tags=["remove-input"]
report.checked(
    lab,
    f"""
    We cannot tell the forms apart, nor any of them from no score matching: the sliced form adds
    {gains["Sliced"]:points}.
    """,
    all(gain.sign == 0 for gain in gains.values()),
    all(report.margin(rows, *pair).sign == 0 for pair in itertools.combinations(forms, 2)),
)

# %% [markdown]
# The printed sliced form squares each product $v_i s_i$ by itself. Summed over thousands of pixels,
# that is close to the variance-reduced form, so those two can hardly differ. And our plain form is
# the variance-reduced one with four probes.

# %% tags=["hide-input"]
report.accuracy_table(rows, benchmark=stream)

# %% [markdown]
# ## The claims

# %% tags=["hide-input"]
gate = report.Gate(objection="Our forms tie by construction, so the test cannot tell them apart.")
over_plain, over_reduced = (report.margin(rows, "Sliced", f) for f in ("Plain", "Variance reduced"))
report.verdicts(
    lab.scale,
    report.Claim(29, "The sliced form beats the plain one", over_plain, gate=gate, primary=True),
    report.Claim(29, "The sliced form beats the variance-reduced one", over_reduced, gate=gate),
)

# %% tags=["remove-input"]
report.remake(lab)
