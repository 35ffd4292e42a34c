# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 10: the two terms of the entropy
#
# Give each class an energy $E(x, y) = -z_y$. The entropy then splits in two:
#
# $$
# H = \underbrace{\sum_y p_y \, E(x, y)}_{\text{expected class energy}} \; - \; E(x) .
# $$ (entropy-terms)
#
# Lowering $H$ pushes the first term down, which raises the likely logits. It also pushes $-E$ down,
# which lowers them again. The paper's argument is that the two nearly cancel, so that TENT never
# brings $-E$ up to the source's level. **Do they?**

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
import torch

from tta import report
from tta.losses import energy, entropy
from tta.runs import Lab

lab = Lab.of("aea_figure_10", globals())

# %% [markdown]
# The identity is exact, so the first term follows from an entropy and an energy:

# %% tags=["demonstration"]
z = 5 * torch.randn(100, 10)
torch.testing.assert_close((z.softmax(1) * -z).sum(1), entropy(z) + energy(z))

# %% tags=["runs"]
curve = lab.benchmark("cifar10_c", "curve")
cifar = curve.probing("alignment")
runs = {"TENT": cifar.runs("tent"), "EM + SFEA": cifar.runs("aea", lcs_weight=0)}
gate_runs = {"TENT": curve.runs("tent"), "BN": curve.runs("bn")}

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
frame = report.probed(records)
first, second = "Expected class energy (nats)", "−E (nats)"
frame[first], frame[second] = frame.entropy + frame.energy, -frame.energy
clean = frame.assign(row=frame.row + ", clean images", **{second: -frame.clean_energy})
axes = report.panels(2)
report.lines(axes[0], frame, "batches", first)
report.lines(axes[1], frame, "batches", second)
report.lines(axes[1], clean, "batches", second)
report.figure(
    axes,
    "The two terms of the entropy on corrupted images, by batch, and −E on clean images.",
    report.caption(records, cifar),
)

# %% [markdown]
# The solid curves are near mirror images, and must be: their sum is the entropy, which lies between
# 0 and $\ln K$. So look at how far they move, and at whether $-E$ reaches the dashed line of the
# clean images.

# %% tags=["remove-input"]
ends = frame[frame.row == "EM + SFEA"].groupby("batches")[["energy", "clean_energy", "gap"]].mean()
moved = (ends.iloc[-1] - ends.iloc[0]).map(report.signed)
report.Prose(f"""
Under EM + SFEA the energy of corrupted images changes by {moved.energy} nats, and that of clean
images by {moved.clean_energy}. Only the difference, {moved.gap}, is alignment. The rest is a change
that clean and corrupted images share.
""")

# %% [markdown]
# ## The claims

# %% tags=["hide-input"]
end = cifar.batches
short = report.amount(records["TENT"], lambda record: record.probe("gap", end))
higher = report.margin(records, "EM + SFEA", "TENT", lambda record: -record.probe("energy", end))
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
details = {"unit": "nats", "gate": gate}
report.verdicts(
    lab.scale,
    report.Claim(7, "TENT ends its stream with an energy gap left", short, **details),
    report.Claim(7, "EM + SFEA ends its stream at a lower energy than TENT", higher, **details),
)

# %% tags=["remove-input"]
report.remake(lab)
