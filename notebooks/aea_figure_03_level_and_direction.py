# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 3: level and direction
#
# The paper's sketch gives each term a job: SFEA sets the *level* of the energy, and LCS the
# *direction* in which a sample gets there. **Do the real losses behave like the sketch?**
#
# The gradient of SFEA for one sample's logits is
#
# $$
# \nabla_z \operatorname{softplus}(E - \hat{E}) = -\sigma(E - \hat{E}) \, p ,
# $$ (sfea-gradient)
#
# so a step raises *every* logit, each by its probability. A sample torn between two classes gains
# on both. The gradient of LCS is at right angles to $z$: it turns the logits and leaves their
# length.

# %% tags=["hide-cell"]
import torch

from tta import report
from tta.losses import energy, entropy, lcs, sfea
from tta.runs import Lab

lab = Lab.of("aea_figure_03", globals())

# %% [markdown]
# Here is a world small enough to draw. There are three classes, and a feature is a point in space.
# Clean features lie along their class's row of $W$. The shift fades them and blurs the classes.
# We move the shifted features themselves down the library's losses.

# %%
generator = torch.Generator().manual_seed(0)
W, labels = torch.eye(3), torch.arange(120) % 2
clean = 7 * W[labels] + 0.5 * torch.randn(120, 3, generator=generator)
shifted = 1.6 * W[labels] + 0.7 * torch.randn(120, 3, generator=generator) + 0.8


def descend(lcs_weight: float) -> torch.Tensor:
    features = shifted.clone().requires_grad_()
    optimizer = torch.optim.SGD([features], lr=0.1 * len(features))
    for _ in range(50):
        z = features @ W.T
        loss = entropy(z).mean() + sfea(z) + lcs_weight * lcs(z, W, confidence_threshold=0.66)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return features.detach()


stages = {"Source": shifted, "EM + SFEA": descend(0), "AEA": descend(25)}

# %% [markdown]
# ## The picture

# %%
axes = report.panels(3, height=2.7, sharex=True, sharey=True)
for panel, (method, features) in zip(axes, stages.items(), strict=True):
    for points, hue in ((clean, report.colour("clean")), (features, report.colour(method))):
        z = points @ W.T
        for label, marker in enumerate("o^"):
            x, y = (z[:, 0] - z[:, 1])[labels == label], energy(z)[labels == label]
            panel.scatter(x, y, 10, marker=marker, color=hue, facecolors=hue if label else "none")
    panel.set(title=method, xlabel="Logit 0 − logit 1")
axes[0].set_ylabel("Energy (nats)")
report.figure(
    axes,
    "Toy samples by the difference of two logits and by energy: unadapted, after EM + SFEA and "
    "after AEA. Clean samples are light grey; class 0 has circles and class 1 triangles.",
    "A schematic from the library's loss functions, not an experiment.",
)


# %% tags=["remove-input"]
def misaligned(features: torch.Tensor) -> str:
    return f"{lcs(features @ W.T, W, confidence_threshold=0):.3f}"


report.Prose(f"""
SFEA takes the mean energy from {report.signed(energy(shifted @ W.T).mean())} to
{report.signed(energy(stages["EM + SFEA"] @ W.T).mean())}, where the clean samples have
{report.signed(energy(clean @ W.T).mean())}. LCS, taken over all samples, is then
{misaligned(stages["EM + SFEA"])}; training on it as well leaves {misaligned(stages["AEA"])}.
""")

# %% tags=["remove-cell"]
ends = stages["AEA"] @ W.T
in_the_middle = (ends[:, 0] - ends[:, 1]).abs() < 1
assert 0 < in_the_middle.sum() < 20 and (ends[in_the_middle].argmax(1) == 2).all()

# %% [markdown]
# The few samples left in the middle have been drawn to the third class, which none belongs to.
# Neither term knows a wrong prediction from a right one. In a network the samples share their
# parameters, so the many right ones can pull the few wrong ones across. A sketch cannot show that,
# and has no verdict. It illustrates claims 7 and 11, which [Table 6](aea_table_06_energy_gap) and
# [Figure 9](aea_figure_09_lcs) test.

# %% tags=["remove-input"]
report.remake(lab)
