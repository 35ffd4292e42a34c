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
# The yardstick is the fastest **plain loop** on the machine at hand. That is the loop of other code
# bases, with autograd and `torch.optim.SGD`, and with whichever of three lines of PyTorch help:
# channels-last, bfloat16 and `torch.compile`. It runs in the same process as our adapter, turn
# about, so it also gains from our allocator settings.
#
# `tta benchmark` measures a step, a sweep and each method, and writes to `results/benchmark.json`.
# `--parts` picks some of those, and `--output` names another file. The CPU's sweep has
# `--images 3200`. The scripts in `benchmarks/` add the other tables to that file, and the GPU's
# figures are in `results/benchmark_gpu.json`.

# %% tags=["remove-cell"]
from tta import report

tables, on_gpu = report.speed_tables(), report.speed_tables(gpu=True)

# %% [markdown]
# ## One step
#
# The adapter is clearly faster where most of the work is 3 × 3 convolutions of large maps, and only
# a little faster elsewhere. The ResNet-26 is ours. The others are torchvision's, untrained.
# The adapter's times include checking each batch, and noting what it would take to undo the step.

# %% tags=["remove-input"]
tables["steps"]

# %% [markdown]
# Activations are channels-last, as in the yardstick. The gain comes from two float32 convolutions,
# for x86 CPUs with AVX2 or AVX-512 and a C compiler:
#
# - **Winograd's**, for 3 × 3 layers, needs a quarter of the multiplications. It is built on first
#   use.
# - **One matrix product** does a wide layer whose output has at most 16 pixels.
#
# Neither helps ResNet-50's 1 × 1 layers, nor a vision transformer.
# In a few rounds the adapter also runs the unadapted model, to [look for signs
# of harm](../guide/adapting), and that lowers the ends of the ranges.
#
# `precision="auto"` takes bfloat16 for a network of pictures, on a CPU with instructions for it.
# A step then does the plain loop's arithmetic, so expect about its speed. A network that is mostly
# narrow 3 × 3 layers stays in float32, for Winograd's convolution. On a GPU `auto` is float32.
#
# ## Each interface
#
# `predict` runs `steady` and the unadapted model, and `compare` here runs TENT and the unadapted
# model. Both start from JPEG files. The last rows are those of `tta.corrupt`.

# %% tags=["remove-input"]
tables["interfaces"]

# %% [markdown]
# The first batch also tests the model, in a few passes over two images, and looks for harm.
#
# `steady` learns from 48 images at once. So with batches of one, every 48th call does the work of a
# whole round. A service that cannot wait that long should call it from a queue.
#
# ## A whole sweep, and whether faster means the same
#
# A path is fit for `auto` if its mean error is within 0.3 points of plain float32's.

# %% tags=["remove-input"]
tables["sweep"]

# %% [markdown]
# The same rule decides the default of `compare` and `predict`, on ImageNet's networks.

# %% tags=["remove-input"]
tables["precision"]

# %% [markdown]
# AEA collapses on two of the ViT's streams, where precision can hardly matter. After seeing that,
# we added the row of `steady`.
#
# `tta reproduce` also saves work that these tables do not show. Each test set is corrupted once,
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
# Jets follow the usual layers of ResNets and ViTs. Any other model goes by the definition, which
# may take several times the memory.
#
# ## On a GPU
#
# With a small network a GPU mostly waits for Python, and `tta.adapt` is slower than the plain loop.
# A run is several times faster than that loop, since it records the kernels of one step as a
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
# - **A CPU with bfloat16 or AMX**, or `torch.compile` on a GPU, against this yardstick. On such a
#   CPU, `auto` may be a little slower than the yardstick for a narrow network.
