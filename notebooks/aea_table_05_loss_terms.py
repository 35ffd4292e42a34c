# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 5: the loss terms
#
# AEA adds two terms to the entropy. **Does each of them raise the accuracy?**
#
# $$
# \underbrace{\underbrace{\overline{H}}_{\text{TENT}}
#   + \lambda_1 \mathcal{L}_\text{SFEA}}_{\text{EM + SFEA}} + \lambda_2 \mathcal{L}_\text{LCS}
# $$ (aea-terms)
#
# The paper calls the entropy alone EM. With the same optimiser and parameters that is TENT, and the
# book uses one name for it.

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

lab = Lab.of("aea_table_05", globals())

# %% [markdown]
# The runs are those of Tables [1](aea_table_01_cifar10) and [2](aea_table_02_cifar100).

# %% tags=["runs"]
datasets = {
    "CIFAR-10-C, AEA's ResNet-20": lab.benchmark("cifar10_c_resnet20"),
    "CIFAR-10-C": lab.benchmark("cifar10_c"),
    "CIFAR-100-C": lab.benchmark("cifar100_c"),
}
runs = {}
for dataset, cifar in datasets.items():
    runs[dataset, "Source"] = cifar.runs("source")
    runs[dataset, "BN"] = cifar.runs("bn")
    runs[dataset, "TENT"] = cifar.runs("tent")
    runs[dataset, "EM + SFEA"] = cifar.runs("aea", lcs_weight=0)
    runs[dataset, "AEA"] = cifar.runs("aea")

# %% [markdown]
# ## The result
#
# We add the row BN, from the paper's first two tables. Without it, the gain from batch statistics
# would be credited to the entropy.

# %%
rows = report.blocks(lab.records(runs))
frame = pd.concat(report.errors(rows[d]).assign(dataset=d) for d in datasets)
means, unadapted = {}, []
for dataset in datasets:
    table, name = (2, "cifar100_c") if dataset == "CIFAR-100-C" else (1, "cifar10_c")
    ablation, whole = report.published("aea", 5, name), report.published("aea", table)
    means[dataset] = ablation["mean"].combine_first(whole["mean"])
    unadapted.append((rows[dataset]["Source"], whole.loc["source"]))
paper = pd.DataFrame(means).rename(report.title)
settings = " ".join(report.caption(rows[d], cifar) for d, cifar in datasets.items())
report.mean_table(
    frame,
    "dataset",
    "error",
    "Mean online error in %.",
    settings,
    paper,
    title="Error as AEA's terms are added",
)

# %% [markdown]
# ## The claims

# %% tags=["hide-input"]
steps = [("SFEA", "TENT", "EM + SFEA"), ("LCS", "EM + SFEA", "AEA")]
claims = [
    report.Claim(
        5,
        f"{d}: adding {term} raises accuracy",
        report.margin(rows[d], after, before),
        pd.Series({"mean": paper.loc[before, d] - paper.loc[after, d]}),
        gate=report.Gate.of(rows[d], "TENT", still="BN"),
        primary=(d, term) == ("CIFAR-10-C, AEA's ResNet-20", "SFEA"),
    )
    for d in datasets
    for term, before, after in steps
]
report.verdicts(lab.scale, *claims, unadapted=unadapted)

# %% [markdown]
# The terms are added in one order only, and at one learning rate. [What helps?](what_helps) adds
# each by itself, with every rate tuned.

# %% tags=["remove-input"]
report.remake(lab)
