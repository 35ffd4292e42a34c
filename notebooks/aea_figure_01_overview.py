# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Figure 1: the idea in one picture
#
# A sample's energy is minus a soft maximum of its logits:
#
# $$
# -\max_k z_k - \ln K \;\le\; E = -\ln \sum_k e^{z_k} \;\le\; -\max_k z_k .
# $$ (energy-bounds)
#
# An image that the model recognises has one large logit, and so a low energy. An image that it does
# not has none. **Where do corrupted images lie, and where does AEA take them?**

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

lab = Lab.of("aea_figure_01", globals())

# %% [markdown]
# We plot two classes, the first two of the ten: aeroplanes and cars. The paper says only that its
# picture is from early in the stream, and we take 30 batches, as its Figure 7 does.

# %% tags=["runs"]
picture, curve = lab.benchmark("cifar10_c", "picture"), lab.benchmark("cifar10_c", "curve")
runs = {
    "Source": picture.probing("two_logits", after=[0], images=2048).runs("source"),
    "AEA, early": picture.probing("two_logits", after=[30], images=2048).runs("aea"),
    "TENT": curve.probing("alignment").runs("tent"),
    "AEA": curve.probing("alignment").runs("aea"),
}
gate_runs = {"TENT": curve.runs("tent"), "BN": curve.runs("bn")}

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
clouds = {"Source": records["Source"], "AEA": records["AEA, early"]}
report.figure(
    report.logit_clouds(report.probed(clouds)),
    "Images by two logits and energy, unadapted and early in AEA's stream. Clean images are light "
    "grey and corrupted ones dark or coloured; class 0 has circles and class 1 triangles.",
    report.caption(clouds, picture),
)

# %% [markdown]
# An image that is recognised lies on one of two arms, each running down to low energy along its own
# class's logit. The question for any method is whether corrupted images come to lie on those arms.
#
# ### Along the stream
#
# The gap is equation {eq}`energy-gap`, and accuracy is measured on the same fixed images.

# %% tags=["hide-input"]
curves = {label: records[label] for label in ("TENT", "AEA")}
axes = report.panels(2)
report.lines(axes[0], report.probed(curves), "batches", "gap")
report.lines(axes[1], report.probed(curves), "batches", "accuracy")
report.figure(
    axes,
    "Energy gap and accuracy of TENT and AEA by batch.",
    report.caption(curves, curve),
)

# %% [markdown]
# ## The claims
#
# The paper's figure gives directions, not margins.

# %% tags=["hide-input"]
gate = report.Gate.of(lab.records(gate_runs), "TENT", still="BN")
narrower = report.margin(curves, "TENT", "AEA", lambda record: record.probe("gap", 30))
ahead = report.margin(curves, "AEA", "TENT", lambda record: record.probe("accuracy", 30))
early = "After 30 batches, AEA"
report.verdicts(
    lab.scale,
    report.Claim(7, f"{early}'s energy gap is below TENT's", narrower, unit="nats", gate=gate),
    report.Claim(10, f"{early} is more accurate than TENT", ahead, gate=gate),
)

# %% tags=["remove-input"]
report.remake(lab)
