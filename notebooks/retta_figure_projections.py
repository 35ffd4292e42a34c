# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Figure 4: the random directions
#
# [Sliced score matching](chapter_retta) looks along one random direction $v$ for each image. The
# direction may have Gaussian entries, have entries of ±1 (Rademacher), or lie on a sphere. Each
# kind gives the trace of a matrix $A$ on average, since
#
# $$
# \mathbb{E}\bigl[v v^\top\bigr] = I \quad \Longrightarrow \quad
#   \mathbb{E}\bigl[v^\top A v\bigr] = \operatorname{tr} A .
# $$ (projection-trace)
#
# **Does the kind matter?** Part (c) of the paper's figure finds that it does not.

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

lab = Lab.of("retta_figure_projections", globals())

# %% [markdown]
# ## The runs
#
# These are two of the streams of our small network in [Table 1](retta_table_01_mild).

# %% tags=["runs"]
mild = lab.benchmark("mild", "baseline", corruptions=["gaussian_noise", "defocus_blur"])
runs = {
    kind.title(): mild.runs("retta", projection=kind)
    for kind in ("gaussian", "rademacher", "sphere")
}
runs["No score matching"] = mild.runs("retta", ssm_weight=0)

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
others = [label for label in records if label != "Gaussian"]
leads = {label: report.margin(records, label, "Gaussian") for label in others}
axes = report.panels(height=1.8)
axes.axvline(0, color="grey", linewidth=0.8)
means = [lead.mean for lead in leads.values()]
widths = [lead.half_width for lead in leads.values()]
axes.errorbar(means, others, xerr=widths, fmt="o", color=report.colour("ReTTA"))
axes.set(xlabel="Lead over Gaussian directions (points)", ylim=(len(others) - 0.5, -0.5))
report.figure(
    axes,
    "How ReTTA's accuracy changes when its Gaussian directions are replaced. A bar is the 95 % "
    "interval.",
    report.caption(records, mild),
)

# %% tags=["hide-input"]
cells = {
    "Accuracy (%)": 100 - report.mean_errors(records)["mean"],
    "Over Gaussian": leads,
    "Share (%)": {label: 100 * report.ssm_share(row) for label, row in records.items()},
}
report.Table(
    pd.DataFrame(cells).loc[list(records)].rename_axis(None),
    "The share is the length of score matching's part of the step, in % of entropy's.",
    title="The three kinds of projection",
    formats={"Share (%)": "{:.0f}"},
)

# %% tags=["remove-input"]
report.checked(
    lab,
    """
    Like the paper, we cannot tell the three kinds apart. But on these streams we cannot tell them
    from no score matching either, so the agreement says little.
    """,
    all(lead.sign == 0 for lead in leads.values()),
    report.margin(records, "Rademacher", "Sphere").sign == 0,
    report.margin(records, "Rademacher", "No score matching").sign == 0,
    report.margin(records, "Sphere", "No score matching").sign == 0,
)

# %% tags=["remove-input"]
report.remake(lab)
