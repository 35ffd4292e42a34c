# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The problem
#
# A network $f_\theta$ was trained on labelled images from a *source* distribution. Now it meets a
# stream of batches $B_1, B_2, \dots$ from a *target* that looks different. The training data is
# gone, and no label will ever come. For each batch it predicts, and then takes one step on some
# loss that needs no labels:
#
# $$
# \hat{y}_i = \arg\max_k f_{\theta_t}(x_i)_k \quad \text{for } x_i \in B_t , \qquad
# \theta_{t+1} = \theta_t - \eta \, \nabla_\theta \mathcal{L}(B_t; \theta_t)
# $$ (online-loop)
#
# The outputs of $f$ are the *logits*, one for each class, and $\eta$ is the learning rate.
# The network is scored on those predictions, early ones included. So a method must be quick as
# well as right. Methods differ mostly in $\mathcal{L}$.
#
# ## The shift
#
# Both papers use the fifteen corruptions of Hendrycks and Dietterich
# {cite}`hendrycks2019corruptions`, in four families, at the harshest of five severities.

# %%
import numpy as np
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

import tta

photo = np.asarray(ImageOps.fit(Image.fromarray(load_sample_image("china.jpg")), (224, 224)))
foggy = tta.corrupt(photo[None], "fog", severity=5)

# %% tags=["hide-input"]
from tta import report
from tta.runs import CORRUPTIONS

axes = report.panels(4, rows=4, height=1.9)
for panel, name in zip(axes.flat, ["clean", *CORRUPTIONS], strict=True):
    panel.imshow(photo if name == "clean" else tta.corrupt(photo[None], name)[0])
    panel.set_title(name.replace("_", " "))
    panel.set_axis_off()
report.figure(
    axes,
    "A photograph of a pagoda, clean and under each of the fifteen corruptions at severity 5.",
    "It is by danielbuechele (CC BY 2.0), as scikit-learn ships it, and we have cropped it.",
)

# %% [markdown]
# They are applied to the test sets of CIFAR {cite}`krizhevsky2009cifar` and of ImageNet
# {cite}`russakovsky2015imagenet`, and the results are called CIFAR-10-C and so on. We tune on
# three further corruptions, and never on these fifteen.
#
# ## Two simple remedies
#
# A BatchNorm layer standardises each channel, then scales and shifts it:
#
# $$
# h \mapsto \gamma \, \frac{h - \mu}{\sigma} + \beta
# $$ (batch-norm)
#
# The stored $\mu$ and $\sigma$ describe clean images. **BN** {cite}`schneider2020bn` takes them
# from the test batch instead, and learns nothing. **TENT** {cite}`wang2021tent` does that too, and
# trains $\gamma$ and $\beta$ with the mean *entropy* as $\mathcal{L}$. That is
# $-\sum_k p_k \ln p_k$, where $p$ is the softmax of the logits.
#
# Here is all of TENT, on a small network: the forward pass, the loss and the step.

# %%
import copy

import torch
from torch import nn

torch.manual_seed(0)
source = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 4))

model = copy.deepcopy(source).train()  # in this mode BatchNorm uses each batch's statistics
optimizer = torch.optim.SGD(model[1].parameters(), lr=0.1, momentum=0.9)  # γ and β alone


def tent(images: torch.Tensor) -> torch.Tensor:
    logits = model(images)
    entropy = -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
    optimizer.zero_grad()
    entropy.mean().backward()
    optimizer.step()
    return logits.detach()


# %% [markdown]
# The library's `tent` takes the same steps. In {eq}`online-loop` the prediction precedes the
# update, so TENT agrees with BN on the first batch, and differs from the second on:

# %%
library, bn = tta.adapt(source, "tent", lr=0.1), tta.adapt(source, "bn")
for batch in torch.randn(3, 64, 8):
    logits = tent(batch)
    torch.testing.assert_close(logits, library(batch))
    print("The same as BN:", torch.allclose(logits, bn(batch), atol=1e-6))

# %% [markdown]
# BN is a strong baseline. When a method reports its gain over the unadapted model, ask how much of
# that BN has too.
#
# ## The protocols
#
# A number means little without the stream that it came from.
#
# | Stream | The images come | What it tests |
# |---|---|---|
# | mild | shuffled, with a fresh model for each corruption | how fast and how far a method adapts |
# | label shift {cite}`niu2023sar` | one class at a time | whether it collapses onto one class |
# | continual {cite}`wang2022cotta` | shift after shift, with no reset | whether errors pile up |
# | source-free {cite}`liang2020shot` | all at once, before any prediction | what time can buy |
#
# The papers also differ in optimiser, rate and preprocessing. AEA follows the TTAB benchmark
# {cite}`zhao2023ttab`, and ReTTA follows SAR and DeYO {cite}`niu2023sar,lee2024deyo`. The library
# keeps each as a named [protocol](../guide/adapting), and numbers from two protocols cannot be
# ranked.
#
# One more thing is easy to miss. A model can make its entropy zero by giving every image the same
# class, which is called a *collapse*. Only the small step, and the short stream, keep TENT from
# that solution. Many later methods are guards against it.
