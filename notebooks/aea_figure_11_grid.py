# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 11: λ₁ and λ₂ together
#
# [Figure 6](aea_figure_06_sweeps) moves one weight at a time. But both lengthen the same gradient,
#
# $$
# \nabla \mathcal{L} = \nabla \overline{H} + \lambda_1 \nabla \mathcal{L}_\text{SFEA}
#   + \lambda_2 \nabla \mathcal{L}_\text{LCS} ,
# $$ (aea-gradient)
#
# so more of one may make up for less of the other. **Is the paper's pair, 1 and 25, the best?**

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

lab = Lab.of("aea_figure_11", globals())

# %% [markdown]
# The paper's text does not give its grid. Ours runs from about half of each weight to four times
# it.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "baseline", corruptions=["gaussian_noise", "defocus_blur"])
grid = {f"{a:g}, {b:g}": (a, b) for a in (0.5, 1.0, 2.0, 4.0) for b in (10.0, 25.0, 50.0, 100.0)}
runs = {cell: cifar.runs("aea", sfea_weight=a, lcs_weight=b) for cell, (a, b) in grid.items()}
runs["TENT"] = cifar.runs("tent")
gate_runs = {"TENT": cifar.runs("tent"), "BN": cifar.runs("bn")}

# %% [markdown]
# ## The result

# %%
import seaborn as sns
from matplotlib.patches import Rectangle

records = lab.records(runs)
means = report.mean_errors(records)["mean"]
cells = means[list(grid)].rename("error").to_frame()
cells[["λ₁", "λ₂"]] = list(grid.values())
table = cells.pivot(index="λ₁", columns="λ₂", values="error")[::-1]
table = table.rename(index="{:g}".format, columns="{:g}".format)
axes = report.panels(height=3.4)
sns.heatmap(table, annot=True, fmt=".1f", cmap="cividis", cbar_kws={"label": "Error (%)"}, ax=axes)
axes.tick_params(rotation=0)
corner = table.columns.get_loc("25"), table.index.get_loc("1")
axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="white", linewidth=2.5))
axes.text(corner[0] + 0.5, corner[1] + 0.8, "their pair", color="white", ha="center", weight="bold")
report.figure(
    axes,
    "AEA's mean online error on a grid of λ₁ and λ₂. The paper's pair is framed.",
    report.caption(records, cifar),
)

# %% tags=["remove-input"]
report.Prose(f"""
The lowest error, {cells.error.min():.1f} %, is at ({cells.error.idxmin()}). The paper's pair has
{means["1, 25"]:.1f} %, and TENT {means["TENT"]:.1f} %, which
{(cells.error < means["TENT"]).sum()} of the {len(cells)} cells beat.
""")

# %% [markdown]
# ## The claims
#
# The paper says that the best pair is *near* its own. We ask whether its pair beats each of the
# cells with four times one of its weights, which is a low bar.

# %% tags=["hide-input"]
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
distant = cells[(cells["λ₁"] > 2) | (cells["λ₂"] > 50)].index
cases = {f"({cell})": report.margin(records, "1, 25", cell) for cell in distant}
text = "The paper's pair (λ₁, λ₂) = (1, 25) beats every cell with λ₁ > 2 or λ₂ > 50"
report.verdicts(lab.scale, report.everywhere(13, text, cases, gate=gate, limit="The grid is ours."))

# %% tags=["remove-input"]
report.remake(lab)
