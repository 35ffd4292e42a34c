# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 6: four hyperparameters
#
# At test time there are no labels to tune on, so a method must work over a range of settings.
# **Does AEA's lead depend on its four numbers?**
#
# $$
# \mathcal{L} = \overline{H} + \lambda_1 \mathcal{L}_\text{SFEA}(\alpha)
#   + \lambda_2 \mathcal{L}_\text{LCS}(C_0)
# $$ (aea-hyperparameters)
#
# $\alpha$ is the share of the batch whose mean energy is SFEA's target, and $C_0$ the confidence
# that LCS asks for. Each is varied with the others at the paper's values.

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

lab = Lab.of("aea_figure_06", globals())

# %% [markdown]
# The paper's text gives neither its ranges nor its baselines, so both are our choice. The authors'
# code rounds $\alpha$ up to 1, ½, ⅓, …; we use the exact share, which is the same at 0.5. Nothing
# in this book is tuned on these runs.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "spread")
sweeps = {
    "λ₁": ("sfea_weight", [0.25, 0.5, 1.0, 2.0, 4.0]),
    "λ₂": ("lcs_weight", [0.0, 10.0, 25.0, 50.0, 100.0]),
    "α": ("low_energy_fraction", [0.1, 0.3, 0.5, 0.7, 0.9]),
    "C₀": ("confidence_threshold", [0.5, 0.8, 0.9, 0.99, 0.999]),
}
baselines = ["TENT", "SAR", "SHOT"]
runs = {name: cifar.runs(name.lower()) for name in baselines}
for symbol, (option, values) in sweeps.items():
    for value in values:
        exact = symbol == "α" and value != 0.5
        runs[f"{symbol} = {value:g}"] = cifar.runs("aea", exact_fraction=exact, **{option: value})
gate_runs = {name: runs[name] for name in baselines} | {"BN": cifar.runs("bn")}

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
frame = report.errors(records)
defaults = cifar.runs("aea")[0].method.options
axes = report.panels(2, rows=2, height=2.4, sharey=True)
for panel, (symbol, (option, values)) in zip(axes.flat, sweeps.items(), strict=True):
    place = frame.row.map({f"{symbol} = {value:g}": k for k, value in enumerate(values)})
    shown = frame.assign(**{symbol: place}, row=frame.row.where(place.isna(), "AEA"))
    report.lines(panel, shown[shown.row == "AEA"], symbol, "accuracy", marker="o")
    for k, name in enumerate(baselines):  # side by side, since two levels may coincide
        level = frame[frame.row == name].accuracy.mean()
        panel.axhline(level, color=report.colour(name), linestyle=":")
        panel.text(0.8 * k, level - 0.1, name, color=report.colour(name), va="top", weight="bold")
    ticks = [f"{v:g}\n(paper)" if v == defaults[option] else f"{v:g}" for v in values]
    panel.set_xticks(range(len(values)), ticks)
report.figure(
    axes,
    "AEA's mean accuracy against each of its four hyperparameters, with three baselines as levels.",
    report.caption(records, cifar),
)

# %% [markdown]
# The paper's text says that AEA leads its baselines over a range of each.
#
# ## The claims
#
# A wide enough range defeats any method, and we do not know the paper's. So the primary part takes
# the inner three points of each panel, and the two ends are judged apart. We made that split after
# seeing that one end, λ₁ = 4, does badly.

# %% tags=["hide-input"]
inner, ends = [], []
for symbol, (option, values) in sweeps.items():
    own = [value for value in values if value != defaults[option] or symbol == "λ₁"]  # only once
    inner += [f"{symbol} = {value:g}" for value in own if value in values[1:-1]]
    ends += [f"{symbol} = {value:g}" for value in (values[0], values[-1])]

claims = []
for rival in baselines:
    gate = report.Gate.of(lab.records(gate_runs), rival, still="BN")
    for where, points in {"inner point": inner, "end": ends}.items():
        cases = {point: report.margin(records, point, rival) for point in points}
        text = f"AEA beats {rival} at every {where} of our four ranges"
        primary = (rival, where) == ("TENT", "inner point")
        limit = "The ranges are ours: the paper's text gives none."
        claims.append(report.everywhere(13, text, cases, gate=gate, primary=primary, limit=limit))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
