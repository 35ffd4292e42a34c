# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Test-time adaptation with energy
#
# A classifier that was trained on clean images fails on noisy, blurred or foggy ones. *Test-time
# adaptation* repairs it while it works: each batch is predicted, and then used for one small
# update, with no labels and no training data. The usual update makes the model surer of its own
# answers, by lowering their entropy {cite}`wang2021tent`.
#
# Two papers say that this is not enough, and add a term on the *energy* of the logits: AEA
# {cite}`choi2025aea` and ReTTA {cite}`park2025retta`. This book reruns their experiments, prints
# our number beside theirs, and gives each claim a verdict.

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

# %% tags=["remove-cell", "runs"]
import pandas as pd

from tta import report
from tta.runs import Lab

lab = Lab.of("front_page", globals())
cifar, mild = lab.benchmark("cifar10_c"), lab.benchmark("mild", "short")
runs = {
    **{("aea", report.title(m)): cifar.runs(m) for m in ["source", "bn", "tent", "aea"]},
    ("aea", "EM + SFEA"): cifar.runs("aea", lcs_weight=0),
    **{("retta", report.title(m)): mild.runs(m) for m in ["tent", "deyo", "aea", "retta"]},
}

# %% tags=["remove-input"]
blocks = report.blocks(lab.records(runs))
records = blocks["aea"]
frame = report.by_batch(records, window=20)
frame = frame[frame.batches >= min(5, cifar.batches - 1)]
axes = report.panels(2, width_ratios=[2, 3])
means = report.mean_errors(records)["mean"].sort_values(ascending=False)
bars = axes[0].barh(means.index, 100 - means, color=[*map(report.colour, means.index)])
axes[0].bar_label(bars, fmt="%.1f", padding=2)
axes[0].set(xlabel="Accuracy over the stream (%)", xlim=(0, 100))
report.lines(axes[1], frame[frame.row != "Source"], "batches", "accuracy")
report.figure(
    axes,
    "One network on corrupted images. Source does not adapt, and BN only takes its normalisation "
    "from each batch. TENT also lowers entropy. EM + SFEA adds AEA's energy term, and AEA its "
    "second term too. Right: accuracy over the last 20 batches, averaged over the corruptions, "
    "± 1 deviation over seeds.",
)

# %% [markdown]
# ## What we found

# %% tags=["remove-input"]
paper = report.published("aea", 5, "cifar10_c")["mean"].rename(report.title)
paper["BN"] = report.published("aea", 1).loc["bn", "mean"]


def findings(
    name: str, rows: dict, accuracy: pd.Series, steps: dict[str, tuple[str, str]]
) -> report.Prose:
    lines = [
        f"| Points of accuracy from | Ours, with its 95 % interval | {name}'s paper | Verdict |",
        "|---|---|---|---|",
    ]
    for subject, (higher, lower) in steps.items():
        theirs = accuracy[higher] - accuracy[lower]
        claim = report.Claim(1, subject, report.margin(rows, higher, lower), theirs)
        lines.append(f"| {subject} | {claim.margin} | {report.signed(theirs)} | {claim.verdict} |")
    scope = f"These are at the `{lab.scale}` scale: {report.stand_in(rows[name])}."
    return report.Prose("\n".join([*lines, "", scope]))


steps = {
    "batch statistics alone": ("BN", "Source"),
    "lowering entropy as well": ("TENT", "BN"),
    "AEA's energy term on top of that": ("EM + SFEA", "TENT"),
    "AEA's second term on top of that": ("AEA", "EM + SFEA"),
    "**all of AEA, over TENT**": ("AEA", "TENT"),
}
findings("AEA", records, 100 - paper, steps)

# %% [markdown]
# ReTTA builds on DeYO, which learns only from the samples that it trusts. Its paper also has a row
# for AEA. Here all get one protocol and one learning rate:

# %% tags=["remove-input"]
steps = {
    "DeYO, over TENT": ("DeYO", "TENT"),
    "**ReTTA's terms on top of that**": ("ReTTA", "DeYO"),
    "ReTTA, over AEA": ("ReTTA", "AEA"),
}
findings("ReTTA", blocks["retta"], report.published("retta", 1)["mean"].rename(report.title), steps)

# %% [markdown]
# On our small network ReTTA's own rule [almost always switches its energy term
# off](retta_figure_lambda1), so that gain belongs to its other term. With the sign that the slides
# print, the term stays on and [gains nothing that we can measure](retta_figure_ssm_variants). On
# the paper's network it is often on, but [our streams there](retta_table_01_mild) are too short to
# show its worth. [Under label shift](retta_table_02_label_shift), neither DeYO nor ReTTA improves
# our small networks on average.
#
# One learning rate for all is not neutral, because an added term also lengthens the step. [Head to
# head](head_to_head) tunes each method's rate on held-out corruptions. On our CIFAR-100 network
# TENT then draws level with AEA, ReTTA is level with DeYO, and two methods that neither paper
# proposes, ROID and CMF, come first.
#
# The `reduced` scale is what two CPU cores can afford: real test images, corruptions that we
# regenerate, and a network trained for fewer epochs than the papers'. Each caption lists its
# departures. [The claims](claims) has every verdict, many of them "not resolved" at this scale.
# [The notes](chapter_notes) have what we found by reading: among other things, a sign that is
# wrong in ReTTA's slides, and a row of its main table that comes from another set-up.
#
# ## Where to go
#
# | To | Read |
# |---|---|
# | learn the field | [The problem](chapter_problem), then [Entropy and energy](chapter_energy) |
# | understand the papers | [AEA](chapter_aea), [ReTTA](chapter_retta) |
# | see what held | [The claims](claims), and [AEA's Table 1](aea_table_01_cifar10) |
# | choose a method | [Head to head](head_to_head) |
# | reimplement a method | [Notes on the papers](chapter_notes), [Twenty methods](chapter_methods) |
# | rerun a figure | [Running](../guide/running) |
# | try a new loss | [Try a new loss](guide_new_loss) |
# | adapt your own model | [Adapt your own model](guide_own_model) |
