# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Speed
#
# On a CPU, a step of TENT or AEA takes about half the time of a plain PyTorch loop. On a
# GPU, a run's step is several times as fast as that loop's with a small network, and
# `tta.adapt`'s is slower.
#
# The yardstick is the **plain loop** of other code bases: float32, the default memory layout,
# autograd and `torch.optim.SGD`, with only the norm layers' parameters trained. It runs in the same
# process as our adapter, turn about, so it also gains from our allocator settings.
#
# `tta benchmark` measures all that is on this page and writes it to `results/benchmark.json`.
# The GPU's figures are in `results/benchmark_gpu.json`.
# `--parts` picks some of the tables, and `--output` names another file.

# %% tags=["remove-cell"]
from tta import report

tables, on_gpu = report.speed_tables(), report.speed_tables(gpu=True)

# %% [markdown]
# ## One step
#
# Both ResNet-26s see corrupted CIFAR-10 images, and ResNet-50 sees noise at 224 px. Only the first
# network is trained; the others have random weights.

# %% tags=["remove-input"]
tables["steps"]

# %% [markdown]
# The gain has four sources:
#
# - **Layout.** Activations are channels-last throughout.
# - **Winograd's convolution**, in float32, for 3 × 3 layers of up to 128 channels. A C compiler
#   builds it on first use, for x86 CPUs with AVX2 or AVX-512. Elsewhere PyTorch's own runs. On the
#   same CPUs, a wide layer whose output has at most 16 pixels is one matrix product.
# - **A fused norm.** In our own ResNets, one C kernel does a norm layer, the shortcut and the ReLU.
#   Other people's blocks call those one by one, and so do without it.
# - **bfloat16**, where the hardware has instructions for it.
#
# Only the first ResNet-26 has the fused norm. Here is that network with the kernel and without it.

# %% tags=["remove-input"]
tables["fused_norm"]

# %% [markdown]
# In a few rounds the adapter also runs the unadapted model, to [look for signs of
# harm](../guide/adapting). Those rounds give the low ends of the ranges in the first table.
#
# `precision="auto"` takes bfloat16 on such a CPU, with one exception: a network that is mostly
# narrow 3 × 3 layers stays in float32, which is about as fast or faster. On a GPU it is float32.
#
# ## A whole sweep, and whether faster means the same
#
# A path is fit for `auto` if its mean error is within 0.3 points of the plain loop's.

# %% tags=["remove-input"]
tables["sweep"]

# %% [markdown]
# `tta reproduce` also saves work that this table does not show. Each test set is corrupted once,
# and workers map the same file.
#
# ## Each method against TENT

# %% tags=["remove-input"]
tables["methods"]

# %% [markdown]
# These times are rough, since they come from a few rounds. On this network Conjugate PL does the
# same work as TENT, and AEA no less, so their rows show the noise.
#
# ## Score matching
#
# ReTTA's loss holds the network's curvature along a random direction, and its gradient is a third
# derivative. By the definition, that takes two backward passes and then a third through them all.
# We carry a *jet* forward instead: each activation with its first and second derivatives along that
# direction. One backward pass then gives the same gradient.

# %% tags=["remove-input"]
tables["score_matching"]

# %% [markdown]
# With BatchNorm every sample shapes the statistics, so the whole batch takes part at once. With
# other norms the samples go a few at a time. On large images each block keeps only its input, and
# runs again in the backward pass, which gives the same gradient.
#
# Jets follow the usual layers of ResNets and ViTs. GroupNorm needs our C kernel, so on a GPU it
# goes by the definition, as does any other model. That may take several times the memory.
#
# ## What safety costs
#
# Before each step the adapter checks the batch, copies it, and notes all that the step may change,
# so that a step that fails can be undone.

# %% tags=["remove-input"]
tables["checks"]

# %% [markdown]
# ## On a GPU
#
# With a small network a GPU mostly waits for Python. So a run records the kernels of one step as a
# CUDA graph, and then launches them as one: those are the "replayed" rows. That works for Source,
# BN, TENT, SHOT, Conjugate PL and AEA on the book's own models, and gives the same records.
# `tta.adapt` cannot know that a user's model allows it, and its checks add to Python's time.
#
# The "two lines" are channels-last and bfloat16. In this table float32 allows TF32, as PyTorch does
# by default.

# %% tags=["remove-input"]
on_gpu["steps"]

# %% [markdown]
# In a sweep, starting the workers and setting up each run take much of the time. Our float32 rows
# here do not use TF32, and the plain loop does.

# %% tags=["remove-input"]
on_gpu["sweep"]

# %% tags=["remove-input"]
on_gpu["methods"]

# %% [markdown]
# ## Not measured
#
# - **Several GPUs**, or several streams in one batched network.
# - **CPUs with AMX**, beyond a trial that set the exception above.
# - **The error of ResNet-50 in bfloat16** against float32. The sweeps check ResNet-26 only.
