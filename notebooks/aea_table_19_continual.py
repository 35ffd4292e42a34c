# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Table 19: continual adaptation
#
# So far each corruption has met a fresh model. A deployed one is never reset: noise turns to blur,
# blur to snow, and mistakes pile up. **Does AEA survive fifteen corruptions in a row?**
#
# It has no defence of its own, so the paper lends it CoTTA's {cite}`wang2022cotta` *stochastic
# restoration*. After each step, every trained scalar returns to its source value with
# probability $r$:
#
# $$
# \theta_j \leftarrow \begin{cases} \theta_{0,j} & \text{with probability } r \\
# \theta_j & \text{otherwise.} \end{cases}
# $$ (restoration)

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

lab = Lab.of("aea_table_19", globals())

# %% [markdown]
# The paper does not give $r$, so we take CoTTA's 0.01. It describes the optimiser in two ways; we
# follow CoTTA's protocol, with Adam and batches of 200. TENT gets restoration too, as in the paper,
# and we add both without it. EATA, SAR and RoTTA {cite}`yuan2023rotta` have their own defences.

# %% tags=["runs"]
stream = lab.benchmark("continual_cifar100_c", "baseline")
others = ["source", "bn", "eata", "sar", "rotta", "cotta"]
runs = {report.title(name): stream.runs(name) for name in others}
for name in ("tent", "aea"):
    runs[report.title(name)] = stream.runs(name, restore_probability=0.01)
    runs[f"{report.title(name)}, unrestored"] = stream.runs(name, restore_probability=0.0)
another = stream.with_another_seed().replace(order="shuffled")
repeated = {
    f"{report.title(name)}, again": another.runs(name, restore_probability=0.01)
    for name in ("tent", "aea")
}
runs |= repeated

# %% [markdown]
# ## The result
#
# Time runs from left to right. The paper's ResNeXt-29, trained with AugMix, is far more robust than
# the `reduced` scale's network, so compare the differences between rows and not their level.

# %% tags=["hide-input"]
records = lab.records(runs)
repeats = {label: records.pop(label) for label in repeated}
paper = report.published("aea", 19).rename(report.title)
report.error_table(records, paper, "continual_cifar100_c")

# %% [markdown]
# CoTTA and RoTTA answer with a teacher that follows its student slowly. The `reduced` scale has ten
# batches of each corruption, which is unkind to both.
#
# BN has no memory. A method's lead over it shows what the past has added, or cost.

# %% tags=["hide-input"]
frame = report.errors(records)
bn = frame[frame.row == "BN"].groupby("corruption").error.mean()
x, y = "Corruption, in the order met", "Lead over BN (points)"
frame[x], frame[y] = frame.corruption.factorize()[0] + 1, frame.corruption.map(bn) - frame.error
axes = report.panels(height=3.4)
report.lines(axes, frame[frame.row.str.match("TENT|AEA|EATA|SAR")], x, y, marker="o")
axes.axhline(0, color=report.colour("BN"), linewidth=0.8)
axes.set_xticks(frame[x].unique())
setting = report.caption(records, "continual_cifar100_c")
report.figure(axes, "Each method's lead over BN along the sequence of corruptions.", setting)

# %% [markdown]
# ## The claims
#
# Margins are points of error. With one seed the differences come from consecutive corruptions of
# one run, which are not independent, so these intervals are on the narrow side.

# %% tags=["hide-input"]
lead = paper["mean"] - paper.loc["AEA", "mean"]
claims = [
    report.beats(20, records, "AEA", rival, lead[rival]) for rival in ("SAR", "TENT", "CoTTA")
]
report.verdicts(lab.scale, *claims)

# %% [markdown]
# At the `reduced` scale AEA falls just behind TENT, against the paper. Here are the two again, with
# another seed and other images:

# %% tags=["hide-input"]
report.error_table(repeats, benchmark="continual_cifar100_c")

# %% tags=["remove-input"]
report.Prose(f"AEA's lead is then {report.margin(repeats, 'AEA, again', 'TENT, again')}.")

# %% [markdown]
# One reading, which these runs do not prove: Adam divides out the size of the gradient.
# Whatever AEA gains under SGD from taking a longer step, it cannot gain here.

# %% tags=["remove-input"]
report.remake(lab)
