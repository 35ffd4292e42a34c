# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 18: memory
#
# A gradient step must keep the activations $a_l$ of every layer until the backward pass. AEA adds
# only a few arrays the size of the logits, and the classifier's $K \times K$ virtual logits:
#
# $$
# M_\text{AEA} - M_\text{TENT} = O(BK + K^2) \ll B \sum_l |a_l| .
# $$ (memory-cost)
#
# SHOT also needs gradients for the convolutions, and TEA holds a second batch, of its own making.
# **Does AEA need more memory than TENT?**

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

# %% tags=["hide-cell"]
import pandas as pd

from tta import report
from tta.runs import Lab

lab = Lab.of("aea_table_18", globals())

# %% [markdown]
# Each run gets a fresh process and two batches, since the second meets the optimiser's state. We
# count the most that PyTorch's tensors hold at once. That includes three copies of the weights: the
# source's, the adapting one, and one to reset to. The paper does not say how it measured. Its
# figures are large enough to include the CUDA context and PyTorch's cache, so compare the
# differences. The book's figures are from a CPU.

# %% tags=["runs"]
datasets = {
    "CIFAR-10-C": lab.benchmark("cifar10_c", "curve"),
    "TinyImageNet-C": lab.benchmark("tinyimagenet_c", "curve"),
}
runs = {}
for dataset, stream in datasets.items():
    two_batches = stream.replace(images=2 * stream.batch_size, timed_on=lab.timed_on, metered=True)
    for method in ["tent", "shot", "sar", "tea", "aea"]:
        runs[dataset, report.title(method)] = two_batches.runs(method)

# %% [markdown]
# ## The result

# %%
rows = report.blocks(lab.records(runs))
frame = pd.concat(
    report.errors(block).assign(dataset=d, mib=[r.peak_mib for row in block.values() for r in row])
    for d, block in rows.items()
)
quoted = {d: report.published("aea", 18, b.name)["per_batch"] for d, b in datasets.items()}
paper = pd.DataFrame(quoted).rename(report.title)
settings = " ".join(report.caption(rows[d], stream) for d, stream in datasets.items())
report.mean_table(
    frame,
    "dataset",
    "mib",
    "Peak memory in MiB.",
    settings,
    paper,
    spread=False,
    title="Memory of each method",
)

# %% [markdown]
# ## The claims
#
# The paper says that AEA needs "almost the same" memory as TENT. By equation {eq}`memory-cost` no
# correct implementation could find otherwise, so we show the margin and give no verdict.
# [Figure 12](aea_figure_12_accuracy_by_time) tests the claim's other half, on time.

# %% tags=["hide-input"]
gate = report.Gate(objection="It holds by construction, so the test cannot fail.")
claims = []
for dataset, block in rows.items():
    saved = report.margin(block, "TENT", "AEA", lambda record: record.peak_mib)
    text = f"{dataset}: AEA needs no more memory than TENT"
    claims.append(report.Claim(19, text, saved, unit="MiB", gate=gate))
report.verdicts(lab.scale, *claims)

# %% tags=["remove-input"]
report.remake(lab)
