# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Figure 3: what TCC does
#
# TCC, one of [ReTTA's two terms](chapter_retta), takes the predicted class as a label. Its gradient
# by the logits $z$ is the predicted distribution $p$, less 1 at that class:
#
# $$
# \nabla_z \mathcal{L}_\text{TCC} = p - \operatorname{onehot}(\arg\max_k p_k)
# $$ (tcc-gradient)
#
# Entropy's gradient vanishes at a tie between classes, and this one does not. **Does TCC lower the
# entropy sooner, and does accuracy follow?**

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
import numpy as np
import pandas as pd

from tta import report
from tta.runs import Lab, Record

lab = Lab.of("retta_figure_tcc", globals())

# %% [markdown]
# ## The runs
#
# The paper draws this on defocus blur. We use that corruption in both of its tests. On the shuffled
# stream of our small network in [Table 1](retta_table_01_mild), both rows have score matching.
# Under the label shift of [Table 2](retta_table_02_label_shift), neither has.

# %% tags=["runs"]
mild = lab.benchmark("mild", "sweep").replace(corruptions=["defocus_blur"])
shifted = lab.benchmark("label_shift_gn_cifar10", "spread").replace(corruptions=["defocus_blur"])
streams = {"Shuffled": mild, "Label shift": shifted}
runs = {
    ("Shuffled", "Without TCC"): mild.runs("retta", tcc_weight=0),
    ("Shuffled", "With TCC"): mild.runs("retta"),
    ("Label shift", "Without TCC"): shifted.runs("deyo"),
    ("Label shift", "With TCC"): shifted.runs("retta", ssm_weight=0),
}

# %% [markdown]
# ## The result

# %%
WINDOW = 20  # batches
rows = report.blocks(lab.records(runs))
axes = report.panels(2, rows=2, height=2.3, sharex="col")
for (upper, lower), stream in zip(axes.T, streams, strict=True):
    frame = report.by_batch(rows[stream], WINDOW)
    entropies = frame.groupby(["row", "seed"]).entropy
    frame["entropy"] = entropies.transform(lambda own: own.rolling(WINDOW, min_periods=1).mean())
    frame = frame[frame.batches >= min(WINDOW, frame.batches.max() - 1)]
    report.lines(upper, frame, "batches", "entropy")
    report.lines(lower, frame, "batches", "accuracy")
    upper.set_title(stream)
report.figure(
    axes,
    f"Entropy and accuracy on defocus blur, over the last {WINDOW} batches.",
    " ".join(report.caption(rows[stream], streams[stream]) for stream in streams),
)


# %% tags=["hide-input"]
def mean_entropy(record: Record) -> float:
    return np.average(record.column("entropy"), weights=record.column("samples"))


entropy = {s: report.margin(rows[s], "With TCC", "Without TCC", mean_entropy) for s in streams}
accuracy = {s: report.margin(rows[s], "With TCC", "Without TCC") for s in streams}
changes = pd.DataFrame({"Entropy (nats)": entropy, "Accuracy (points)": accuracy})
report.Table(
    changes,
    "What TCC changes over the whole stream, ± the 95 % interval.",
    title="The effect of TCC",
)

# %% tags=["remove-input"]
report.checked(
    lab,
    """
    TCC changes little here. It lowers the entropy slightly on the shuffled stream, and neither
    change in accuracy can be told from zero.
    """,
    -0.05 < entropy["Shuffled"].high < 0,
    all(change.sign == 0 for change in accuracy.values()),
)

# %% [markdown]
# We have no values from the paper's figure, so this page gives no verdict. [The weight of
# TCC](retta_figure_lambda2) has more corruptions.

# %% tags=["remove-input"]
report.remake(lab)
