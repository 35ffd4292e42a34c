# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Forms of score matching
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
# The slides also print a fourth, with $-q$, which is [not score matching](chapter_notes). **Does
# the form matter, and does the sign?**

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
import seaborn as sns

from tta import report
from tta.runs import Lab

lab = Lab.of("retta_figure_ssm_variants", globals())

# %% [markdown]
# An exact trace costs a backward pass for each input value, and the slides do not say how it was
# done. We average four random probes. The last row has no score matching at all.

# %% tags=["runs"]
mild = lab.benchmark("mild", "costly")
forms = {
    "Sliced": {},
    "Variance reduced": {"score_matching": "ssm_vr"},
    "Plain": {"score_matching": "sm"},
    "Sliced, as printed": {"hessian_sign": "printed"},
    "None": {"ssm_weight": 0},
}
runs = {label: mild.runs("retta", **options) for label, options in forms.items()}

# %% [markdown]
# ## The result

# %% tags=["hide-input"]
records = lab.records(runs)
report.accuracy_table(records, benchmark="mild")

# %% tags=["hide-input"]
frame, x = report.errors(records), "Gain over no score matching (points)"
frame[x] = frame.accuracy - frame.groupby(["corruption", "seed"]).accuracy.transform("last")
axes, shown = report.panels(height=2.6), frame[frame.row != "None"]
axes.axvline(0, color="grey", linewidth=0.8)
sns.stripplot(shown, x=x, y="row", color=report.colour("ReTTA"), jitter=False, ax=axes)
axes.set(ylabel="")
report.figure(
    axes,
    "What each form adds to DeYO and TCC, with a point for each stream.",
    report.caption(records, "mild"),
)

# %% [markdown]
# ## The claims
#
# Margins are points of accuracy.

# %% tags=["hide-input"]
plain, reduced = (report.margin(records, "Sliced", form) for form in ("Plain", "Variance reduced"))
report.verdicts(
    lab.scale,
    report.Claim(29, "Sliced beats plain score matching", plain),
    report.Claim(29, "It beats the variance-reduced form", reduced, 0.1),
)

# %% tags=["remove-input"]
report.Prose(f"""
The paper makes no claim about the sign. The corrected form leads the printed one by
{report.margin(records, "Sliced", "Sliced, as printed")} points, and no score matching by
{report.margin(records, "Sliced", "None")}, with 95 % intervals.
""")

# %% tags=["remove-input"]
report.remake(lab)
