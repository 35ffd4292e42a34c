# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 7: softplus or hinge
#
# SFEA penalises an energy above the target $\hat{E}$. The plain way to do that is a hinge; AEA
# rounds its corner. **Does the choice matter?**
#
# $$
# \max(0, E - \hat{E}) \quad \text{against} \quad \ln\bigl(1 + e^{E - \hat{E}}\bigr)
# $$ (hinge-softplus)
#
# The hinge leaves a sample alone once it is below the target. The softplus goes on pulling, with
# half of its full force at the target itself. The paper's reason is that $\hat{E}$, taken from
# corrupted images, is probably above the source's true energy.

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

lab = Lab.of("aea_table_07", globals())

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "sweep")
weights = [1.0, 1.2, 1.4, 1.6, 1.8, 2.0]
swept = {
    f"{penalty} {weight}": cifar.runs("aea", energy_penalty=penalty, sfea_weight=weight)
    for penalty in ("hinge", "softplus")
    for weight in weights
}
every = lab.benchmark("cifar10_c", "baseline")
ends = {
    (penalty, weight): every.runs("aea", energy_penalty=penalty, sfea_weight=weight)
    for penalty in ("hinge", "softplus")
    for weight in (1.0, 2.0)
}
runs = swept | ends
gate_runs = {"TENT": every.runs("tent"), "BN": every.runs("bn")}
gate_runs["Source"] = lab.benchmark("cifar10_c", "baseline").runs("source")

# %% [markdown]
# ## The result
#
# Each column is a value of $\lambda_1$, the weight of SFEA. The quoted values are means over all
# fifteen corruptions, so compare their differences with ours and not their level. Three of them are
# illegible in our copy.

# %%
records = lab.records(swept)
frame = report.errors(records)
frame[["row", "weight"]] = frame.row.str.split(expand=True)
frame = frame.assign(row="AEA, " + frame.row)
paper = report.published("aea", 7).rename({"aea": "AEA, softplus", "aea_hinge": "AEA, hinge"})
setting = report.caption(records, cifar)
report.mean_table(
    frame,
    "weight",
    "accuracy",
    "Mean online accuracy in %.",
    setting,
    paper,
    title="Softplus against a hinge, by the term's weight",
)

# %% [markdown]
# ## The claims
#
# After seeing that table, we ran the two ends of the range on every corruption, so that their
# margins can be set beside the paper's.

# %% tags=["hide-input"]
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
at_ends = lab.records(ends)
ours = {w: report.margin(at_ends, ("softplus", w), ("hinge", w)) for w in (1.0, 2.0)}
theirs = paper.loc["AEA, softplus"] - paper.loc["AEA, hinge"]
AT_ONE = "The softplus beats the hinge at λ₁ = 1"
parts = {
    AT_ONE: (ours[1.0], theirs["1.0"]),
    "The softplus beats the hinge at λ₁ = 2": (ours[2.0], theirs["2.0"]),
    "The softplus leads the hinge by more at λ₁ = 2 than at 1": (
        ours[2.0] - ours[1.0],
        theirs["2.0"] - theirs["1.0"],
    ),
}
claims = [
    report.Claim(12, text, margin, pd.Series({"mean": mean}), gate=gate, primary=text == AT_ONE)
    for text, (margin, mean) in parts.items()
]
report.verdicts(
    lab.scale,
    *claims,
    unadapted=[(lab.records(gate_runs)["Source"], report.published("aea", 1).loc["source"])],
)

# %% tags=["remove-input"]
report.remake(lab)
