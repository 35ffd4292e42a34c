# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ReTTA Table 6: lifelong adaptation
#
# A model that is never reset may forget what it knew of clean images. EATA {cite}`niu2022eata`
# guards against that with a penalty on leaving the first weights $\theta^0$:
#
# $$
# \mathcal{L}_\text{Fisher} = \beta \sum_j F_j \, (\theta_j - \theta^0_j)^2
# $$ (fisher-penalty)
#
# $F_j$ says how much weight $j$ matters to the answers on clean images. The full paper adds
# ReTTA's two terms to EATA, and runs all fifteen corruptions in a row. **Do the terms help, and do
# they make the model forget?**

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

lab = Lab.of("retta_table_06", globals())

# %% [markdown]
# ## The runs
#
# At `reduced` scale we take the small network and the corruptions of
# [Table 1](retta_table_01_mild), and β is 1.
# At the start, and after each corruption, a *probe* scores the whole clean test set
# without adapting to it.
#
# "EATA + TCC" is ReTTA with no score matching.

# %% tags=["runs"]
lifelong = lab.benchmark("lifelong", "baseline")
ends = [k * lifelong.batches for k in range(len(lifelong.corruptions) + 1)]
stream = lifelong.probing("clean_accuracy", after=ends, images=None)
runs = {
    "Source": stream.runs("source"),
    "EATA": stream.runs("eata"),
    "EATA + TCC": stream.runs("retta", ssm_weight=0),
    "ReTTA": stream.runs("retta"),
}

# %% [markdown]
# ## The result
#
# The model meets all the corruptions in a row, with no reset. Here ReTTA is built on EATA. The
# quoted means are from the full paper, on ImageNet-C.

# %%
rows = lab.records(runs)
clean = report.probed(rows).pivot_table("clean_accuracy", "row", "batches")
ours = pd.DataFrame(
    {"corrupted": 100 - report.mean_errors(rows)["mean"], "clean": clean[ends[1:]].mean(axis=1)}
).loc[list(rows)]
paper = report.published("retta", 6).rename({"eata": "EATA", "retta_on_eata": "ReTTA"})
headers = {"corrupted": "On the corruptions", "clean": "On clean images"}
frame = ours.rename(columns=headers).reset_index(names="row")
frame = frame.melt("row", var_name="images", value_name="accuracy").assign(seed=stream.seeds[0])
report.mean_table(
    frame,
    "images",
    "accuracy",
    "Accuracy in %. That on clean images is the mean of the probes that follow the corruptions.",
    report.caption(rows, stream),
    paper.rename(columns=headers),
    title="Accuracy over a stream with no reset",
)

# %% tags=["remove-input"]
last = clean[ends[-1]]
behind = ours.loc["EATA"] - ours.loc["ReTTA"]
lead = report.margin(rows, "ReTTA", "EATA").values.groupby("corruption", sort=False).mean()
report.checked(
    lab,
    f"""
    **Here ReTTA forgets.** It ends with {last["ReTTA"]:.1f} % on clean images, where EATA keeps
    {last["EATA"]:.1f} %, and it is {behind["corrupted"]:.1f} points behind EATA on the corruptions.
    It keeps up over the three noises, which come first, and is behind on every corruption after
    them. Without score matching that does not happen.

    The loss as printed [fits the wrong density](chapter_notes) even on a toy problem, which may be
    why a long stream does harm. The paper reports none, on another network. This is one run of each
    row, on one small network. That gives [no interval](verdict_rule), and no verdict.
    """,
    last["ReTTA"] < last["EATA"] - 10 and behind["corrupted"] > 5,
    lead[:3].abs().max() < 1 and lead[3:].max() < 0,
    (ours.loc["EATA + TCC"] - ours.loc["EATA"]).abs().max() < 1,
    (paper.loc["ReTTA"] - paper.loc["EATA"]).abs().max() < 0.5,
)

# %% tags=["hide-input"]
learners = [label for label in rows if label != "Source"]
frame = report.probed({label: rows[label] for label in learners})
frame["Corruptions seen"] = frame.batches / lifelong.batches
frame["On clean images (%)"] = frame.clean_accuracy
axes = report.panels(len(learners), height=2.4, sharex=True, sharey=True)
report.small_multiples(axes, frame, "Corruptions seen", "On clean images (%)", marker="o")
report.figure(axes, "Accuracy on clean images along the stream. The pale lines are the other rows.")

# %% tags=["remove-input"]
cost = clean.loc["Source", 0] - clean.loc["EATA", 0]
report.checked(
    lab,
    f"""
    The lines start {cost:.1f} points below Source, before any step. That is the cost of using each
    batch's own statistics on this network, and is not forgetting.
    """,
    cost > 0,
)

# %% tags=["remove-input"]
report.remake(lab)
