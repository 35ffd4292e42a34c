# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 9: ImageNet-C
#
# The benchmark on which the field ranks its methods has a thousand classes, and a ResNet-50 that
# gets most corrupted images wrong. Entropy can be as large as $\ln 1000$, so few samples are
# confident, and LCS counts those with
#
# $$
# \max_k p_k \ge C_0 = 0.33 .
# $$ (imagenet-threshold)
#
# **Does AEA still lead?**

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

lab = Lab.of("aea_table_09", globals())

# %% [markdown]
# The paper gives no threshold for ImageNet. It takes its other thresholds from the method SoTTA, so
# we take SoTTA's for ImageNet. The only learning rate that it prints is 0.001, but it also says
# that this table follows TENT's set-up, whose rate for ImageNet is 0.00025. Every method here gets
# TENT's. We follow the paper's benchmark, TTAB {cite}`zhao2023ttab`, which enlarges the corrupted
# images and crops them. That softens noise, so these errors cannot be set beside ReTTA's.
#
# The four main rows see all fifteen corruptions. The paper's other rivals, and AEA without its
# energy term ("EM + LCS"), see one corruption of each family. There TENT and AEA also get the rate
# that is best on speckle noise, which no table tests.

# %% tags=["runs"]
imagenet = lab.benchmark("imagenet_c_in_ttab")
four = lab.benchmark("imagenet_c_in_ttab", "sweep")
contrast = four.replace(corruptions=["contrast"])
main = ["source", "bn", "tent", "aea"]
runs = {
    **{("main", report.title(method)): imagenet.runs(method) for method in main},
    **{("four", report.title(m)): four.runs(m) for m in [*main, "shot", "conjugate_pl", "sar"]},
    ("four", "EM + LCS"): four.runs("aea", sfea_weight=0),
    ("storage", "as JPEG"): contrast.runs("bn"),
    ("storage", "lossless"): contrast.replace(as_jpeg=False).runs("bn"),
}
contenders = {"TENT, tuned": ("tent", {}), "AEA, tuned": ("aea", {})}
tuning = lab.tuning(four.replace(corruptions=["speckle_noise"]), contenders, start=(1e-4, 0.01))
runs |= {("four", label): row for label, row in tuning.runs_on(four).items()}

# %% [markdown]
# ## The result

# %%
rows = report.blocks(lab.records(runs))
records = rows["main"]
paper = report.published("aea", 9).rename(report.title)
report.error_table(records, paper, imagenet)

# %% tags=["remove-input"]
lead = paper - paper.loc["AEA"]
over_tent = report.margin(records, "AEA", "TENT")
ahead = sum(over_tent.only([name]).mean > 0 for name in over_tent.corruptions)
report.checked(
    lab,
    f"""
    **At the shared rate AEA leads TENT**, by {over_tent:points}, where the paper has
    {lead.loc["TENT", "mean"]:.1f}. It is ahead on {ahead} of {len(over_tent.corruptions)}
    corruptions. Our streams have {imagenet.images:,} images against the paper's 50,000, and
    [a short stream favours AEA](aea_table_10_imagenet_short) in the paper too.
    """,
    over_tent.sign > 0,
)

# %% [markdown]
# ## Is it a longer step here too?
#
# AEA's terms lengthen the gradient. On [three of four CIFAR networks](aea_step_length), that
# explains most of its lead.

# %% tags=["hide-input"]
on_four = rows["four"]
report.error_table(on_four, paper, four)

# %% tags=["remove-input"]
shared = report.margin(on_four, "AEA", "TENT")
tuned = report.margin(on_four, "AEA, tuned", "TENT, tuned")
energy = report.margin(on_four, "AEA", "EM + LCS")
rate = {label: row[0].run.method.options.get("lr") for label, row in on_four.items()}
on_contrast = [
    report.margin(on_four, f"{m}, tuned", m).only({"contrast"} & set(four.corruptions))
    for m in ("TENT", "AEA")
]
report.checked(
    lab,
    f"""
    **On average, it is.** On these four corruptions AEA's lead goes from {shared.text()} at the
    shared rate to {tuned:points} when both are tuned.
    TENT's best rate is {rate["TENT, tuned"]:g}, and AEA's {rate["AEA, tuned"]:g}.
    One held-out corruption is a rough guide: on contrast, both do worse
    at those rates than at the shared one.

    At the shared rate, LCS gives most of the lead. Adding the energy term to it changes the
    accuracy by {energy:points}.
    """,
    shared.sign > 0 == tuned.sign,
    all(change.sign < 0 for change in on_contrast),
    abs(energy.mean) < shared.mean / 4,
)

# %% tags=["hide-input"]
axes = report.panels(height=2.4)
axes.set_xscale("log")
held_out = report.by_rate(tuning.records)
held_out["row"] = held_out.row.str.removesuffix(", tuned")
report.lines(axes, held_out, "Learning rate", "accuracy", marker="o")
report.figure(axes, "Accuracy on speckle noise by learning rate, over a whole stream.")

# %% [markdown]
# ## The JPEG step
#
# ImageNet-C was saved as JPEG at quality 85, after it was corrupted. At severity 5, contrast leaves
# an image about a dozen grey levels, and the compression removes much of what they show. We added
# that step after seeing BN's error on contrast far below the paper's.

# %% tags=["remove-input"]
with_it, without = (row[0].error for row in rows["storage"].values())
report.checked(
    lab,
    f"""
    On contrast, BN's error is {with_it:.1f} % with the step and {without:.1f} % without it. The
    paper has {paper.loc["BN", "contrast"]:.1f}.
    """,
    with_it > without,
)

# %% [markdown]
# ## The claims
#
# Each of the paper's margins here is over the corruptions that we ran for it. The primary part has
# the shared rate, as in the paper.

# %% tags=["hide-input"]
details = {"still": "BN", "on": "ImageNet-C"}
report.verdicts(
    lab.scale,
    report.beats(14, records, "AEA", "TENT", lead.loc["TENT"], primary=True, **details),
    report.beats(14, on_four, "AEA", "SAR", lead.loc["SAR"], **details),
    report.beats(14, on_four, "AEA, tuned", "TENT, tuned", **details),
)

# %% tags=["remove-input"]
report.remake(lab)
