# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Adapt your own model
#
# You have a classifier, and images on which it does worse than it did in training. Would adapting
# help, and by which method? Start with one of these, each at its default learning rate:
#
# ```bash
# # No labels, and the images may be clean, sorted or few at a time:
# tta predict resnet18.a1_in1k photos/ > predictions.csv
#
# # Frames of a video:
# tta predict resnet18.a1_in1k frames/ --order by_name > predictions.csv
#
# # A few hundred labelled images. This chooses the method and the rate, or says not to adapt:
# tta compare resnet18.a1_in1k photos/ --tune
# ```
#
# [Which method?](advice) has a row for each kind of model and stream. For `compare`, `photos/` has
# a subfolder for each class.
# The model is a timm name, or `module:function` for your
# own, with `--weights FILE`. [Your files](../guide/your_files) has the details.
#
# This page does the same from Python. So that it runs anywhere in seconds, the folded cell makes a
# toy: a small network trained on handwritten digits, and a `folder` of others that it has not seen.

# %% tags=["hide-cell"]
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn

digits, scratch = load_digits(), tempfile.TemporaryDirectory()
folder = Path(scratch.name)
pictures = [
    Image.fromarray(np.uint8(15 * x)).resize((16, 16)).convert("RGB") for x in digits.images
]
for k in range(1200, len(pictures)):
    (folder / str(digits.target[k])).mkdir(exist_ok=True)
    pictures[k].save(folder / str(digits.target[k]) / f"{k}.png")

torch.manual_seed(0)
first = nn.Conv2d(3, 16, 4, 2), nn.BatchNorm2d(16), nn.ReLU()
second = nn.Conv2d(16, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()
model = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(32 * 9, 10))
images, labels = torch.tensor(np.stack(pictures)).permute(0, 3, 1, 2) / 255, digits.target
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for batch in torch.randint(1200, (100, 64)):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images[batch]), torch.tensor(labels[batch])).backward()
    optimizer.step()

# %% [markdown]
# ## Does it help?
#
# These images are clean, so we fog them on the way in. Leave `corruption` out for images that are
# already shifted. A timm model brings its own `size`, `mean` and `std`.

# %%
import tta
from tta import report

toy = {"size": 16, "mean": 0, "std": 1, "batch_size": 32}
frame = tta.compare(model, folder, ["bn", "tent", "aea"], corruption="fog", **toy)
report.comparison_table(frame)

# %%
report.comparison_figure(frame)

# %% [markdown]
# Always include `bn`. It only normalises with each batch's statistics, and learns nothing. If the
# others do not beat it by more than the interval, their gradient steps are not earning their cost.
#
# ## When does it hurt?
#
# Batch statistics assume that a batch is a fair sample. If your images arrive one class at a time,
# test that order. Try a larger learning rate as well, and watch the last column.

# %%
methods = ["bn", "t3a", "tent", ("tent", {"lr": 1.0}), "steady"]
frame = tta.compare(model, folder, methods, order="by_class", **toy)
report.comparison_table(frame)

# %% [markdown]
# ## Which method, at which rate?
#
# `tune=True`, or `--tune`, chooses on half of the images and checks that choice on the rest.

# %%
frame = tta.compare(model, folder, corruption="fog", tune=True, **toy)
print(frame.attrs["recommendation"])

# %% [markdown]
# ## Use it
#
# Without labels, `tta predict` adapts over a folder and writes a row for each file:
#
# ```bash
# tta predict resnet18.a1_in1k photos/ --save adapted.safetensors > predictions.csv
# ```
#
# In your own loop, wrap the model; with no method named, you get `steady`. `export`
# gives back a plain module for `eval()` mode.

# %%
dim = (0.3 * images[1200:] + 0.3).split(64)
adapter = tta.adapt(model)
for batch in dim:
    logits = adapter(batch)

for name, network in {"before": model.eval(), "after": adapter.export(dim)}.items():
    right = network(torch.cat(dim)).argmax(1).numpy() == labels[1200:]
    print(f"{name}: {right.mean():.1%} of the dimmed digits")

# %% [markdown]
# [The adapter](../guide/adapting) and [Methods](../guide/methods) have the options.
