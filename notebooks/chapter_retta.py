# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA: the dual of entropy
#
# Park et al. {cite}`park2025retta` argue that entropy minimisation lacks two things. It does not
# make the test images likely under the model, and it stalls before the entropy reaches zero. ReTTA
# adds a term for each. We write it from the formulas of the authors' slides, since there is no
# public code.
#
# As in [the chapter on energy](chapter_energy), $z$ holds the logits of an image $x$ for $K$
# classes, and $p$ is a probability for each class. The entropy is $H(p) = -\sum_j p_j \ln p_j$, and
# the energy is $E(z) = -\ln \sum_j e^{z_j}$.
#
# ## Duality
#
# For any $p$ and $z$, $-p \cdot z \ge H(p) + E(z)$. So each of the two follows from the other by a
# minimum, which is called being *conjugate*. These are the slides' Lemmas 1 and 2.
#
# $$
# H(p) = \min_z \bigl\{ -p \cdot z - E(z) \bigr\} , \qquad
# E(z) = \min_p \bigl\{ -p \cdot z - H(p) \bigr\}
# $$ (duality)
#
# Both minima are at $p = \operatorname{softmax}(z)$, where they reduce to {eq}`entropy-split`.
# Anywhere else, the two sides of the inequality differ by a Kullback–Leibler divergence:

# %%
import torch

from tta.losses import energy, entropy, tcc, two_level_entropy
from tta.score_matching import score_matching, ssm_weight

torch.manual_seed(0)
z, other = 3 * torch.randn(2, 1000, 10, dtype=torch.float64)
p = other.softmax(1)

excess = -(p * z).sum(1) - entropy(other) - energy(z)
torch.testing.assert_close(excess, (p * (p.log() - z.log_softmax(1))).sum(1))
excess.min()

# %% [markdown]
# As $H$ goes to zero, $E$ goes to minus the top logit, whatever that is. A model can be sure of an
# image and still give it a high energy.
#
# ## Theorem 1
#
# For logits on two levels, the link has a closed form. Let a number $k$ of them tie for the top,
# and the other $K - k$ equal a lower value $Z$. Together the low classes have the probability
# $q = (K - k) \, e^{Z + E}$, and
#
# $$
# H = -(1 - q) \ln \frac{1 - q}{k} - q \, (Z + E) .
# $$ (theorem-1)

# %%
top = torch.linspace(0, 14, 141, dtype=torch.float64)[:, None]
curves = {}
for k in (1, 2, 3, 5):
    z = torch.cat([top.expand(-1, k), torch.zeros(141, 100 - k)], dim=1)  # Z = 0
    curves[k] = energy(z), two_level_entropy(energy(z), k, classes=100, low_logit=0)
    torch.testing.assert_close(curves[k][1], entropy(z))

# %% tags=["hide-input"]
from tta import report

axes = report.panels()
for (k, curve), style in zip(curves.items(), ("-", "--", "-.", ":"), strict=True):
    axes.plot(*curve, "k" + style, label=f"k = {k}")
axes.set(xlabel="Energy (nats)", ylabel="Entropy (nats)")
report.figure(axes, "Entropy against energy for 100 logits, of which k tie and the rest are 0.")

# %% [markdown]
# As the energy falls, the entropy ends at $\ln k$. Only $k = 1$ reaches zero, so lowering energy
# cannot break a tie. Hence two terms: one for the energy, and one to choose a class.
#
# ## Score matching
#
# To make images likely under {eq}`energy-density` one needs its normaliser $N_\theta$, an integral
# over all images that cannot be computed. TEA {cite}`yuan2024tea` gets round it by sampling images,
# twenty passes for each step. Score matching {cite}`hyvarinen2005score` needs no samples. It fits
# the *score* $s = -\nabla_x E$, in which $N_\theta$ does not appear. Its sliced form
# {cite}`song2019sliced`, SSM, looks along one random direction $v$ in the space of images:
#
# $$
# \mathcal{L}_\text{SSM} = -v^\top (\nabla_x^2 E) \, v + \tfrac12 (v \cdot s)^2 ,
# \qquad v \sim \mathcal{N}(0, I)
# $$ (ssm)
#
# The second term flattens the energy at each test image, and the first bends it upwards around it.
# Together they dig a dip there. For $E = a x^2 / 2$, the best $a$ should be the data's precision,
# which is one over its variance:


# %%
def loss(a: float, x: torch.Tensor) -> float:
    v = torch.randn(1, *x.shape, generator=torch.Generator().manual_seed(1))
    return score_matching(-(a * x**2 / 2).sum(), x, v).mean().item()


x = (0.5 * torch.randn(20_000, 1)).requires_grad_()  # a precision of 4
min(range(-8, 9), key=lambda a: loss(a, x))

# %% [markdown]
# The slides print the first term with [the other sign](chapter_notes), and this book's ReTTA
# [follows the slides](retta_readings). Besides, a classifier is an odd energy model.
# Wherever its logits are linear in the image, $E$ is concave and can have no dip, so
# both terms can only flatten it. A ReLU network with fixed statistics is linear almost everywhere.
#
# Training on {eq}`ssm` takes third derivatives of the network. That makes ReTTA's step [several
# times TENT's](chapter_methods).
#
# ## A weight that sets itself
#
# The gradient $g_S$ of SSM may be far longer than that of the entropy, $g_H$. ReTTA finds the
# shortest mix $\alpha g_H + (1 - \alpha) g_S$, and takes the ratio of its weights. Its $\alpha$,
# $\lambda_1$ and $\lambda_2$ are not AEA's.
#
# $$
# \alpha = \frac{(g_S - g_H) \cdot g_S}{\lVert g_H - g_S \rVert^2} , \qquad
# \lambda_1 = \max\Bigl(\min\Bigl(\frac{1 - \alpha}{\alpha}, 1\Bigr), 0\Bigr)
# $$ (self-adjusting)
#
# For gradients at right angles, $\lambda_1 = \min(\lVert g_H \rVert^2 / \lVert g_S \rVert^2, 1)$.
# So the longer $g_S$ is, the less of it gets through:

# %%
g_H = torch.tensor([1.0, 0.0])
{length: round(ssm_weight(g_H, torch.tensor([0.0, length])), 3) for length in (0.5, 1, 2, 10)}

# %% [markdown]
# On the book's site you can set the length and the angle of $g_S$, and watch the step.

# %% tags=["hide-input"]
from IPython.display import display

LENGTH, ANGLE = 1.5, 120
angle = torch.tensor(ANGLE).deg2rad()
g_S = LENGTH * torch.stack([angle.cos(), angle.sin()])
axes = report.panels(height=2.6)
arrows = {"Entropy's gradient": g_H, "SSM's": g_S, "The step": g_H + ssm_weight(g_H, g_S) * g_S}
for label, (x, y) in arrows.items():
    axes.plot([0, x], [0, y], marker="o", markevery=[1], label=label)
axes.set(aspect="equal", xlim=(-1.5, 1.5))
still = report.figure(
    axes,
    "Entropy's gradient, of length 1; SSM's; and the step, which is the first plus λ₁ times the "
    "second.",
)
display(still, metadata={"driven": {"kind": "gradients", "length": LENGTH, "angle": ANGLE}})

# %% [markdown]
# ### A tiny weight can still turn the step
#
# What score matching adds to the step is $\lambda_1 g_S$. Let $r = \lVert g_S \rVert / \lVert g_H
# \rVert$, and let $c$ be the cosine between the gradients. Then its *share*, its length over that
# of $g_H$, is $\lambda_1 r$. Before clipping, $\lambda_1 = (1 - rc) / (r^2 - rc)$, so as $r$ grows,
#
# $$
# \lambda_1 r \to \max(-c, 0) , \qquad
# g_H + \lambda_1 g_S \to g_H - \frac{\min(g_H \cdot g_S, 0)}{\lVert g_S \rVert^2} \, g_S .
# $$ (projection)
#
# That is a projection. If entropy's step would raise the score-matching loss, the rule removes the
# part that would. Otherwise it does nothing. Here $c = -0.6$ and $r = 10{,}000$:

# %%
g_S = 10_000 * torch.tensor([-0.6, 0.8])
weight = ssm_weight(g_H, g_S)
projected = g_H - (g_H @ g_S) / (g_S @ g_S) * g_S
torch.testing.assert_close(g_H + weight * g_S, projected, atol=1e-3, rtol=0)
assert ssm_weight(g_H, -g_S) == 0
{"λ₁": f"{weight:.0e}", "share": round(weight * 10_000, 2)}

# %% [markdown]
# This is our derivation from the slides' formula. On blur and contrast [$r$ is
# large](retta_figure_lambda1), so this book judges whether the term is active by its share,
# and not by $\lambda_1$.
#
# ## TCC
#
# *Targeted class convergence* is the cross-entropy with the predicted class as the label:
#
# $$
# \mathcal{L}_\text{TCC} = -\ln \max_j p_j
# $$ (targeted-class)
#
# At a tie between two classes, entropy is flat and TCC is at its steepest:

# %%
z = torch.tensor([[5.001, 5.0]], requires_grad=True)
{f.__name__: torch.autograd.grad(f(z), z)[0].round(decimals=3) for f in (entropy, tcc)}

# %% [markdown]
# A sample at a tie is also the likeliest to be wrong, which is why a filter matters.
#
# ## The whole loss
#
# $$
# \mathcal{L} = \mathcal{L}_\text{EM} + \lambda_1 \mathcal{L}_\text{SSM}
#   + \lambda_2 \mathcal{L}_\text{TCC} , \qquad \lambda_2 = 1
# $$ (retta-whole)
#
# $\mathcal{L}_\text{EM}$ is not TENT's loss but DeYO's {cite}`lee2024deyo`. It keeps the samples
# whose entropy is low and whose prediction suffers when the image's tiles are shuffled, and it
# weighs them. So the baseline for ReTTA's own terms is DeYO. The slides leave three
# choices open, and [the paper's Figure 2 decides](retta_readings) ours.
