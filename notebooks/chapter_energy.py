# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Entropy and energy
#
# A classifier gives $K$ logits $z$, and probabilities $p = \operatorname{softmax}(z)$. Two numbers
# sum them up:
#
# $$
# H = -\sum_k p_k \ln p_k , \qquad E = -\ln \sum_k e^{z_k}
# $$ (entropy-energy)
#
# The *entropy* $H$ says how undecided the model is. It runs from 0 to $\ln K$. The *energy* $E$ is
# a smooth form of minus the largest logit. It says how strongly any class responds at all. Both use
# the natural logarithm, so their unit is the *nat*. Softmax throws the energy away:

# %%
import torch

from tta.losses import energy, entropy

z = torch.tensor([[3.0, 1.0, 0.0], [8.0, 6.0, 5.0]])  # the second row is the first, plus 5
entropy(z), energy(z)

# %% tags=["hide-input"]
from tta import report

side = torch.linspace(-2, 8, 101)
plane = torch.cartesian_prod(side, side)
axes = report.panels(2, height=3.2, sharey=True)
for panel, function in zip(axes, (entropy, energy), strict=True):
    levels = panel.contourf(side, side, function(plane).view(101, 101).T, 10, cmap="cividis")
    panel.figure.colorbar(levels, label=f"{function.__name__.title()} (nats)")
    panel.set(xlabel="Logit 0", ylabel="Logit 1")
    panel.label_outer()
report.figure(
    axes,
    "Entropy and energy over the plane of two logits. Entropy is constant along each diagonal. "
    "Energy falls along it.",
)

# %% [markdown]
# ## Why energy might matter
#
# Read $e^{z_k}$ as an unnormalised probability of the image *and* class $k$. Summing over the
# classes leaves a density of images:
#
# $$
# p_\theta(x) = \frac{e^{-E(x)}}{N_\theta}
# $$ (energy-density)
#
# The normaliser $N_\theta$ makes it integrate to 1, and depends on the weights $\theta$ alone.
# Low energy then means "an image like those I know". The classifier was never trained to make
# {eq}`energy-density` a good density, so this is an interpretation and not a theorem. AEA's
# [Figure 8](aea_figure_08_energy_by_class) tests whether corrupted images have the higher energy.
#
# ## Entropy contains energy, and cancels it
#
# Put $\ln p_k = z_k + E$ into the entropy:
#
# $$
# H = -\sum_k p_k z_k \; - \; E
# $$ (entropy-split)
#
# Raising all logits lowers the first term, and raises the second by as much. The gradients say the
# same:
#
# $$
# \frac{\partial H}{\partial z_k} = -p_k \, (\ln p_k + H) , \qquad
# \frac{\partial E}{\partial z_k} = -p_k
# $$ (logit-gradients)
#
# The first sums to 0 over the classes, and the second to $-1$.

# %%
z = torch.tensor([[3.0, 1.0, 0.0]], requires_grad=True)
p, H, E = z.softmax(1), entropy(z), energy(z)
(of_entropy,), (of_energy,) = torch.autograd.grad(H, z), torch.autograd.grad(E, z)

torch.testing.assert_close(H, -(p * z).sum(1) - E)
torch.testing.assert_close(of_entropy, -p * (p.log() + H))
torch.testing.assert_close(of_energy, -p)
of_entropy, of_energy

# %% [markdown]
# ## Where each one pulls
#
# A loss's *pull* on a logit is minus its gradient: the way in which a step moves that logit. On the
# book's site you can drag the logits. Add the same to all three, and only the energy changes. Then
# make one far the largest. TCC is a term of [ReTTA's](chapter_retta), which raises the top class.

# %% tags=["hide-input"]
from IPython.display import display

from tta.losses import tcc

axes = report.panels(3, height=2.0, sharey=True)
for panel, (name, loss) in zip(
    axes, {"Entropy": entropy, "Energy": energy, "TCC": tcc}.items(), strict=True
):
    (gradient,) = torch.autograd.grad(loss(z), z)
    panel.bar(["0", "1", "2"], -gradient[0])
    panel.set(title=name, xlabel="Class", ylabel="Pull")
    panel.label_outer()
still = report.figure(axes, "The pull of each loss on three logits, which start as 3, 1 and 0.")
display(still, metadata={"driven": {"kind": "logits"}})

# %% [markdown]
# So the two differ in a second way. Entropy's pull vanishes on a sample that is already sure, and
# energy's does not.

# %% tags=["hide-input"]
leads = torch.linspace(0, 12, 121)
z = torch.cat([leads[:, None], torch.zeros(121, 9)], dim=1).requires_grad_()
axes = report.panels()
for function, label in ((entropy, "TENT"), (energy, "EM + SFEA")):
    (gradient,) = torch.autograd.grad(function(z).sum(), z)
    axes.plot(leads, -gradient[:, 0], color=report.colour(label), label=function.__name__.title())
axes.set(xlabel="Lead of the top logit over nine equal ones", ylabel="Pull on the top logit")
report.figure(axes, "Minus the derivative of each loss by the top logit, against its lead.")

# %% [markdown]
# So entropy minimisation learns from the samples that are neither sure nor quite undecided, and has
# no direct hold on energy. That is where both papers begin. Lowering energy alone is no answer,
# since raising every logit does it and changes no prediction. So each method lowers it relative to
# something else:
#
# | Method | Lowers the energy of test images | Against |
# |---|---|---|
# | TEA {cite}`yuan2024tea` | by maximum likelihood | images sampled from the model |
# | [AEA](chapter_aea) | directly | a target level, taken from the batch |
# | [ReTTA](chapter_retta) | by score matching | the energy of their neighbours in image space |
