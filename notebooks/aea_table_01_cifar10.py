# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA, Table 1: CIFAR-10-C
#
# A classifier trained on clean images meets a stream of corrupted ones. It has no labels, and one
# gradient step for each batch. TENT {cite}`wang2021tent` spends that step on lowering the entropy
# of its predictions. **Does it adapt better if it also lowers their energy?**
#
# Choi et al. {cite}`choi2025aea` say that it does, on the fifteen corruptions of CIFAR-10-C
# {cite}`hendrycks2019corruptions,krizhevsky2009cifar`. We rerun five rows of their comparison.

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

# %%
import pandas as pd
import torch
from IPython.display import Markdown

import tta
from tta import report
from tta.losses import energy, entropy, lcs
from tta.runs import Lab

lab = Lab.of("aea_table_01", globals())

# %% [markdown]
# ## The loss
#
# Logits $z$ have an entropy $H = -\sum_k p_k \ln p_k$, with $p = \operatorname{softmax}(z)$, and an
# energy $E = -\ln \sum_k e^{z_k}$. Add a constant to every logit and $E$ moves, while $H$ stays.
# So entropy has no direct hold on energy, which the paper finds higher on corrupted images.
# AEA adds two terms:
#
# $$
# \mathcal{L} = \overline{H}
#   + \lambda_1 \underbrace{\overline{\operatorname{softplus}(E - \hat{E})}}_{\text{SFEA}}
#   + \lambda_2 \underbrace{\overline{w \, (1 - \cos(z, W w_{\hat{y}}))}}_{\text{LCS}}
# $$ (aea-loss)
#
# - **SFEA** pulls energies down to $\hat{E}$, the mean over the batch's lower half. That stands in
#   for the energy of the source data, which is gone by test time.
# - **LCS** turns the logits of each confident sample towards those of its class's own row
#   $w_{\hat{y}}$ of the classifier $W$. The weight $w$ grows with the confidence.
#
# With the paper's $\lambda_1 = 1$ and $\lambda_2 = 25$, equation {eq}`aea-loss` is a few lines:


# %%
def aea_loss(z: torch.Tensor, W: torch.Tensor) -> torch.Tensor:
    E = energy(z)
    E_hat = E.sort().values[: len(E) // 2].mean().detach()
    sfea = torch.nn.functional.softplus(E - E_hat).mean()
    return entropy(z).mean() + 1 * sfea + 25 * lcs(z, W, confidence_threshold=0.99)


# %% [markdown]
# The folded cell checks that this takes the same steps as the library's `aea`.

# %% tags=["hide-cell"]
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.LayerNorm(8), torch.nn.Linear(8, 10))
W = torch.nn.init.normal_(model[1].weight, std=2)
by_hand, library = tta.adapt(model, lambda z: aea_loss(z, W)), tta.adapt(model, "aea")
for batch in torch.randn(5, 64, 8):
    torch.testing.assert_close(by_hand(batch), library(batch))

# %% [markdown]
# ## The runs
#
# Source does not adapt. BN only normalises with each test batch's statistics. The other three
# also train the scale and shift of the BatchNorm layers, by Nesterov SGD at a rate of 0.001.
#
# A batch is scored on the pass that feeds the loss, before its update. On the first batch, then,
# those three give BN's prediction.

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c")
runs = {
    "Source": cifar.runs("source"),
    "BN": cifar.runs("bn"),
    "TENT": cifar.runs("tent"),
    "EM + SFEA": cifar.runs("aea", lcs_weight=0),
    "AEA": cifar.runs("aea"),
}

# %% [markdown]
# ## The result
#
# The paper gives EM + SFEA as a mean only, in its Table 5.

# %%
records = lab.records(runs)
labels = dict(zip(["source", "bn", "tent", "em_sfea", "aea"], runs, strict=True))
ablation = report.published("aea", 5, "cifar10_c").loc[["em_sfea"]]
paper = pd.concat([report.published("aea", 1), ablation]).rename(labels)

report.error_table(records, paper, "cifar10_c")

# %% tags=["remove-input"]
ours, theirs = report.mean_errors(records)["mean"], paper["mean"]
by_corruption = report.errors(records).pivot_table("error", "corruption", "row", dropna=False)


def change(before: str, after: str) -> str:
    here, there = (means[after] - means[before] for means in (ours, theirs))
    return f"{here:+.1f} points (paper: {there:+.1f})".replace("-", "−")


Markdown(f"""
At the `{lab.scale}` scale, each step changes the mean error by:

- batch statistics, from Source to BN: {change("Source", "BN")};
- entropy, from BN to TENT: {change("BN", "TENT")};
- SFEA, added to TENT: {change("TENT", "EM + SFEA")};
- LCS, added to that: {change("EM + SFEA", "AEA")}.

**AEA against TENT: {change("TENT", "AEA")}.** Its error is the lower of the two on
{(by_corruption["AEA"] < by_corruption["TENT"]).sum()} of {len(by_corruption)} corruptions.
""")

# %% [markdown]
# Every row here has the paper's one learning rate. AEA's added terms also lengthen the gradient,
# so this table cannot tell a better direction from a larger step.
#
# ## The spread (the paper's Table 15)
#
# Our seeds only reorder the images, so Source cannot vary. We quote the deviations that are legible
# in our copy of the paper, its review version.

# %%
deviations = report.published("aea", 1, field="std").rename(labels)
report.spread_table(records, deviations, "cifar10_c")

# %% tags=["remove-input"]
Markdown(f"""
To remake this page (add `--fresh` to recompute the records that exist):

    {lab.command}
""")
