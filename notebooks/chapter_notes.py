# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Notes on the papers
#
# These notes are for someone who reimplements either method. We read **AEA's anonymous review
# version** and **ReTTA's slides**, as extracted text and without their pictures. A few facts are
# from the main text of ReTTA's full paper; we have not seen its appendix. The final versions may
# settle any point here. The chapters on [AEA](chapter_aea) and [ReTTA](chapter_retta) explain the
# symbols.
#
# What a cell prints is computed from the printed tables and formulas. What we conclude from it is
# marked **We infer**.

# %% tags=["hide-cell"]
import math

import pandas as pd
import torch

from tta import report
from tta.score_matching import score_matching

# %% [markdown]
# ## Across the two papers
#
# ### ReTTA's row for AEA comes from AEA's paper
#
# On ImageNet-C, AEA beats TENT in its own Table 9, and loses to it in ReTTA's Table 1.

# %%
in_aea, in_retta = 100 - report.published("aea", 9), report.published("retta", 1)
differences = (in_aea - in_retta).loc[["source", "tent", "aea"]].abs().round(1)

# %% tags=["remove-input"]
cells = pd.DataFrame(
    {
        "In AEA's paper": in_aea["mean"],
        "In ReTTA's": in_retta["mean"],
        "Largest difference in any column": differences.max(axis=1),
    }
)
cells = cells.loc[differences.index].rename(report.title).rename_axis(None).map("{:.1f}".format)
report.Table(
    cells,
    "Mean accuracy in % of ResNet-50 on ImageNet-C, as each paper prints it.",
    title="One benchmark in two papers",
)

# %% [markdown]
# The rows for AEA agree in all sixteen columns, while those for TENT and even for the unadapted
# model do not. **We infer** that the row was carried over from a different set-up, as is common
# practice, so it cannot be ranked against its neighbours. One known difference: TTAB, on which AEA
# builds, resizes ImageNet-C to 256 px and crops it, and SAR's code, which ReTTA follows, does not.
#
# ## ReTTA
#
# ### The Hessian term has the wrong sign
#
# Score matching needs the Hessian, or matrix of second derivatives, of the log density $\ln p$.
# Since $\ln p = -E + \text{const}$, that is *minus* the Hessian of the energy $E$. The slides go
# from one to the other with no minus sign. To see the effect, fit $E = a x^2 / 2$ to standard
# normal data with each sign. The right answer is $a = 1$:

# %%
torch.manual_seed(0)
x, v = torch.randn(20_000, 1, requires_grad=True), torch.randn(1, 20_000, 1)
grid = [k / 4 for k in range(-10, 11)]
losses = {
    sign: [score_matching(-(a * x**2 / 2).sum(), x, v, sign=sign).mean().item() for a in grid]
    for sign in ("corrected", "printed")
}
pd.DataFrame(losses, grid).idxmin().to_dict()

# %% [markdown]
# The printed loss finds $a = -1$, for which $e^{-E}$ grows without bound and is not a density. But
# only the printed sign [gives the weights that the paper reports](retta_readings), among the
# readings that we tried. **We infer** that the authors ran it. It is the library's default, and
# `hessian_sign="corrected"` gives the other.
#
# The loss's second term joins the score $s$ with a random direction $v$. It is printed as
# $\sum_i (v_i s_i)^2$, where slicing gives $(\sum_i v_i s_i)^2$. The two have the same mean over
# $v$, so only the noise differs.
#
# ### Lemma 3 lacks a minus sign
#
# The lemma links two ways to fit an energy. On its left is the gradient of the likelihood, found
# with one Langevin step: a step of size $\epsilon$ downhill in energy, with noise. On its right is
# that of the Fisher divergence, which score matching minimises. Raising the first *lowers* the
# second, so the two sides have opposite signs. In the same example, the divergence is
# $(a - 1)^2 / 2$, and both sides can be written out:

# %%
a, epsilon = 2, 0.1
variance_after = (1 - epsilon**2 * a / 2) ** 2 + epsilon**2
{"left": round((variance_after - 1) / 2, 5), "right": round(epsilon**2 / 2 * (a - 1), 5)}

# %% [markdown]
# ### Smaller points
#
# - Lemma 1's words say *negative* entropy, and its formula says $H$. The formula is right, and so
#   is Theorem 1: [the chapter](chapter_retta) checks both.
# - The weight $\lambda_1$ of score matching comes from a share $\alpha$, whose formula can leave
#   $[0, 1]$. A negative $\alpha$ gives $\lambda_1 = 0$ as printed, but 1 if $\alpha$ is first moved
#   into that range. We follow the print.
# - In PyTorch 2.14, `batch_norm` refuses the third derivative that SSM needs, and `layer_norm`
#   returns a wrong one with no error. We write both out as means and products.
#
# ### ReTTA's own share of its gain
#
# The slides do not say that ReTTA is built on DeYO; the full paper does. So its terms earn the lead
# over DeYO, and not that over TENT. Under label shift, that lead rests on few corruptions:

# %% tags=["hide-input"]
tables = {"Mild": in_retta} | {
    f"Label shift, {name}": report.published("retta", 2).loc[model]
    for name, model in (("GroupNorm", "resnet50_gn"), ("ViT", "vit_base_16"))
}
lines = {}
for name, table in tables.items():
    lead = (table.loc["retta"] - table.loc["deyo"]).drop("mean")
    top = lead.nlargest(2)
    lines[name] = {
        "Over TENT": report.signed(table.loc["retta", "mean"] - table.loc["tent", "mean"]),
        "Over DeYO": report.signed(table.loc["retta", "mean"] - table.loc["deyo", "mean"]),
        "Two largest leads": " and ".join(top.index).replace("_", " "),
        "Their share": f"{100 * top.sum() / lead.sum():.0f} %",
    }
report.Table(
    pd.DataFrame(lines).T,
    "ReTTA's published lead, in points of accuracy.",
    title="Where ReTTA's published lead comes from",
)

# %% [markdown]
# **We infer** that under label shift the terms mostly prevent an occasional collapse. On our small
# network [they did not](retta_figure_collapse).
#
# ### The transformer's input
#
# Both papers' ViT-B gets ImageNet's mean and deviation, where those weights expect 0.5 and 0.5.
# AEA's code does that, and so do SAR's and DeYO's; **we infer** that ReTTA inherits it from them.
# It [costs the unadapted network dearly on snow](aea_table_11_transformers). So a part of each ViT
# row's gain, in either paper, may be recovery from the preprocessing.
#
# ## AEA
#
# ### Table 6's entropies are too large
#
# With ten classes, a prediction's entropy is at most $\ln 10$.

# %%
entropies = report.published("aea", 6)["entropy"]
{"printed": sorted(entropies), "most that ten classes allow": round(math.log(10), 2)}

# %% [markdown]
# They cannot be means per image, in nats or in bits. Only their order can be compared.
#
# That table's row for the unadapted model is odd too. Its accuracy matches neither Source's mean
# nor Source's value on Gaussian noise, and is close to BN's there. **We infer** that the row uses
# batch statistics.
#
# ### EATA and SAR run with ImageNet's thresholds
#
# TTAB keeps samples whose entropy is below $0.4 \ln 1000$, whatever the class count. On ten classes
# that is every sample. EATA's second filter, also set for a thousand classes, then drops nearly all
# of them. **We infer** that this is why the paper's EATA is so close to BN. [Table
# 1](aea_table_01_cifar10) adds both with scaled thresholds.
#
# ### What the text leaves open
#
# The authors' code settles these, and the library follows it.
#
# - The target energy $\hat{E}$ is the mean of the batch's lowest energies. Their share $\alpha$ is
#   called a percentage, and set to 0.5. That means half of the batch, and other values round up to
#   1, ½, ⅓, …
# - No gradient passes through $\hat{E}$, or through the weight $w$ of an image in LCS. If one
#   passed through $\hat{E}$, SFEA would ignore a shift of all energies.
# - LCS is averaged over the confident samples, not over the batch.
# - The momentum is 0.9, Nesterov's.
#
# Neither text nor code gives LCS's confidence threshold $C_0$ for ImageNet-C or PACS. Nor do they
# say how often Table 19 restores a weight to its original value. "Ours" in Figure 2 is EM + SFEA,
# without LCS.
#
# ### Where AEA loses
#
# On contrast, AEA's published error is above plain BN's:

# %% tags=["hide-input"]
named = {"TinyImageNet-C (Table 3)": 3, "ImageNet-C (Table 9)": 9}
contrast = {name: report.published("aea", table)["contrast"] for name, table in named.items()}
cells = pd.DataFrame(contrast).loc[["bn", "tent", "aea"]].rename(report.title).rename_axis(None)
report.Table(
    cells.map("{:.1f}".format), "Published error in % on contrast.", title="AEA on contrast"
)

# %% [markdown]
# ## What checks out
#
# Every printed mean over the fifteen corruptions agrees with its cells:

# %%
numbers = {"aea": (1, 2, 3, 9, 10, 11, 19), "retta": (1, 2)}
tables = [report.published(paper, n) for paper in numbers for n in numbers[paper]]
gaps = pd.concat([(t.drop(columns="mean").mean(axis=1) - t["mean"]).abs() for t in tables])
{"rows": len(gaps), "largest difference": round(float(gaps.max()), 2)}
