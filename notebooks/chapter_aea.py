# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA: level and direction
#
# Choi et al. {cite}`choi2025aea` start from an observation. Corrupted images have a higher mean
# energy than clean ones, and TENT does little about it:
#
# $$
# \text{gap} = \mathbb{E}_\text{target}[E] - \mathbb{E}_\text{source}[E] > 0
# $$ (aea-gap)
#
# Their bet is that a model which closes the gap adapts in fewer batches. *Adaptive energy
# alignment* adds two terms to the entropy. One sets the level of the logits, and one their
# direction.
#
# ## SFEA: the level
#
# The source's energy is not known at test time. But some corrupted images are hardly harmed, and
# have the lowest energies of their batch. So let $\hat{E}$ be the mean over the batch's lowest
# share $\alpha$, and pull every sample towards it. That is *source-free energy alignment*:
#
# $$
# \mathcal{L}_\text{SFEA} = \frac{1}{|B|} \sum_{i \in B} \operatorname{softplus}(E_i - \hat{E})
# $$ (sfea)
#
# Here $B$ is the batch, and its sample $i$ has the logits $z_i$, the probabilities $p_i$ and the
# energy $E_i$. The function $\operatorname{softplus}(u)$ is $\ln(1 + e^u)$, and no gradient passes
# through $\hat{E}$. By {eq}`logit-gradients`, each sample then gets energy's own
# gradient, times a gate that is near 1 far above $\hat{E}$ and ½ at it:
#
# $$
# \frac{\partial \mathcal{L}_\text{SFEA}}{\partial z_i}
#   = -\frac{\operatorname{sigmoid}(E_i - \hat{E})}{|B|} \; p_i
# $$ (gated-gradient)

# %%
import torch

from tta.losses import energy, entropy, lcs, sfea

W = torch.tensor([[1.0, 0], [0, 1], [-1, -1]])  # a classifier of three classes
features = torch.tensor([[2.0, 0], [0.5, 1], [-1, -2], [0, 0.2]])
z = (features @ W.T).requires_grad_()

E = energy(z)
E_hat = E.sort().values[:2].mean()
(gradient,) = torch.autograd.grad(sfea(z, low_energy_fraction=0.5), z)
torch.testing.assert_close(gradient, -(E - E_hat).sigmoid()[:, None] * z.softmax(1) / 4)
gradient

# %% [markdown]
# Two things follow.
#
# - Every entry is negative, so every logit is raised, and the likeliest most. SFEA lowers energy,
#   and it also sharpens the prediction, as entropy does.
# - $\hat{E}$ comes anew from each batch, so it falls as the energies do, and the gate never shuts.
#   Nothing stops the energy at the source's level. [Figure 2](aea_figure_02_oracle) compares this
#   with an oracle that knows that level.
#
# ## LCS: the direction
#
# Many logit vectors have the same energy. AEA prefers those that a clean image would have. Training
# draws the features of class $k$ towards row $w_k$ of the classifier $W$, so $W w_k$ can serve as
# that class's typical logits. *Logit cosine similarity* turns the confident samples, $S = \{ i :
# C_i \ge C_0 \}$ with $C = \max_k p_k$, towards those of their predicted class:
#
# $$
# \mathcal{L}_\text{LCS} = \frac{1}{|S|} \sum_{i \in S} e^{C_i - C_0}
#   \bigl(1 - \cos(z_i, \, W w_{\hat{y}_i})\bigr)
# $$ (lcs)
#
# A cosine ignores length, so this gradient is at right angles to the logits. It is zero for the two
# samples that are not confident:

# %%
(gradient,) = torch.autograd.grad(lcs(z, W, confidence_threshold=0.66), z)
torch.testing.assert_close((gradient * z).sum(1), torch.zeros(4))
gradient

# %% [markdown]
# [Figures 3](aea_figure_03_level_and_direction) and [4](aea_figure_04_virtual_logit) draw the two
# pulls.
#
# ## The whole loss
#
# $$
# \mathcal{L} = \overline{H} + \lambda_1 \mathcal{L}_\text{SFEA}
#   + \lambda_2 \mathcal{L}_\text{LCS} ,
#   \qquad \lambda_1 = 1, \quad \lambda_2 = 25, \quad \alpha = 0.5
# $$ (aea-whole)
#
# $\overline{H}$ is the batch's mean entropy.
# $C_0$ is 0.99 with ten classes, and 0.66 with a hundred. Both terms need only the logits and $W$,
# so a step takes TENT's time. It moves the weights further, though:


# %%
def length(loss: torch.Tensor) -> float:
    return round(torch.autograd.grad(loss, z)[0].norm().item(), 2)


whole = entropy(z).mean() + sfea(z) + 25 * lcs(z, W, 0.66)
{"entropy": length(entropy(z).mean()), "AEA": length(whole)}

# %% [markdown]
# The paper gives both methods one learning rate. Keep that in mind when reading [Table
# 1](aea_table_01_cifar10): a lead can come from a better direction, or from a longer step.
