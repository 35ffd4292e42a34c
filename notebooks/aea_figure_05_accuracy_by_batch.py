# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 5: accuracy by batch
#
# The paper's title promises *acceleration*. A mean over the stream cannot tell a method that starts
# fast from one that ends high. **When does AEA gain its lead?**
#
# One batch of 64 is a noisy measure, so each point covers the last 20:
#
# $$
# \text{accuracy}_t = \frac{\sum_{s = t - 19}^{t} \text{correct}_s}{\sum_{s = t - 19}^{t} |B_s|}
# $$ (running-accuracy)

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
from tta import report
from tta.runs import Lab

lab = Lab.of("aea_figure_05", globals())

# %% [markdown]
# The paper's text does not name its other baselines. We take BN, SAR and SHOT.

# %% tags=["runs"]
THEIRS = "CIFAR-10-C, AEA's ResNet-20"
datasets = {
    THEIRS: lab.benchmark("cifar10_c_resnet20", "curve"),
    "CIFAR-10-C": lab.benchmark("cifar10_c", "curve"),
    "CIFAR-100-C": lab.benchmark("cifar100_c", "curve"),
}
runs = {
    (dataset, report.title(method)): cifar.runs(method)
    for dataset, cifar in datasets.items()
    for method in ["bn", "tent", "sar", "shot", "aea"]
}
gate_runs = {d: lab.benchmark(b.name, "baseline").runs("source") for d, b in datasets.items()}

# %% [markdown]
# ## The result

# %%
rows = report.blocks(lab.records(runs))
frames = {dataset: report.by_batch(rows[dataset], window=20) for dataset in datasets}
axes = report.panels(len(datasets), height=2.7)
for panel, (dataset, frame) in zip(axes, frames.items(), strict=True):
    report.lines(panel, frame[frame.row != "SAR"], "batches", "accuracy")
    panel.set_title(dataset.replace(", ", ",\n"))
settings = " ".join(report.caption(rows[d], cifar) for d, cifar in datasets.items())
report.figure(axes, "Online accuracy by batch. SAR would hide TENT, and is drawn below.", settings)

# %% [markdown]
# Each seed shuffles the images anew, so the bands include the luck of the draw, which all
# methods share. Subtracting BN on the same batches removes it.

# %% tags=["hide-input"]
axes = report.panels(4, rows=len(datasets), height=2.0, sharex=True, sharey=True)
for line, (dataset, frame) in zip(axes, frames.items(), strict=True):
    same_batch = frame.groupby(["corruption", "seed", "batches"]).accuracy
    lead = f"{dataset.split(', ')[-1]}\nLead over BN (points)"
    frame[lead] = frame.accuracy - same_batch.transform("first")
    report.small_multiples(line, frame[frame.row != "BN"], "batches", lead)
report.figure(axes, "Each method's lead over BN. The pale lines are the other methods.", settings)

# %% [markdown]
# ## The claims
#
# We have no values from the paper's curves, so we compare the methods in each third of the stream.

# %% tags=["hide-input"]
claims, unadapted = [], []
for dataset, row in rows.items():
    paper = report.published("aea", 2 if dataset == "CIFAR-100-C" else 1).rename(report.title)
    unadapted.append((lab.records(gate_runs)[dataset], paper.loc["Source"]))
    for rival in ("TENT", "SHOT"):
        theirs, on = paper.loc[rival] - paper.loc["AEA"], f"{dataset}, Gaussian noise"
        overall = report.beats(10, row, "AEA", rival, theirs, still="BN", on=on)
        thirds = {f"the {name} third": m for name, m in report.thirds(row, "AEA", rival).items()}
        at_the_start = report.Claim(
            10,
            f"{dataset}: AEA leads {rival} by more in the first third than in the last",
            thirds["the first third"] - thirds["the last third"],
            gate=overall.gate,
            primary=(dataset, rival) == (THEIRS, "TENT"),
            limit="The thirds are our reading of “the start”.",
        )
        text = f"{dataset}: AEA leads {rival} in each third of the stream"
        claims += [at_the_start, report.everywhere(10, text, thirds, gate=overall.gate), overall]
report.verdicts(lab.scale, *claims, unadapted=unadapted)

# %% [markdown]
# The paper says that AEA leads "most clearly at the start", so the primary part asks just that.
#
# All these rows share one learning rate, and AEA's added terms lengthen its step. So a faster start
# here does not show that TENT could not start as fast at a higher rate. [Another
# page](aea_step_length) compares the two, third by third, with each rate tuned.

# %% tags=["remove-input"]
report.remake(lab)
