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
from tta import report
from tta.runs import Lab

lab = Lab.of("front_page", globals())
cifar = lab.benchmark("cifar10_c")
runs = {report.title(name): cifar.runs(name) for name in ["source", "bn", "tent", "aea"]}
runs["EM + SFEA"] = cifar.runs("aea", lcs_weight=0)

# %% tags=["remove-input"]
records = lab.records(runs)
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


def finding(subject: str, higher: str, lower: str) -> str:
    theirs = paper[lower] - paper[higher]
    claim = report.Claim(1, subject, report.margin(records, higher, lower), theirs)
    return f"| {subject} | {claim.margin} | {report.signed(theirs)} | {claim.verdict} |"


lines = [
    "| Points of accuracy from | Ours, with its 95 % interval | AEA's paper | Verdict |",
    "|---|---|---|---|",
    finding("batch statistics alone", "BN", "Source"),
    finding("lowering entropy as well", "TENT", "BN"),
    finding("AEA's energy term on top of that", "EM + SFEA", "TENT"),
    finding("AEA's second term on top of that", "AEA", "EM + SFEA"),
    finding("**all of AEA, over TENT**", "AEA", "TENT"),
    "",
    f"These are at the `{lab.scale}` scale: {report.stand_in(records['AEA'])}.",
]
report.Prose("\n".join(lines))

# %% [markdown]
# The `reduced` scale is what two CPU cores can afford: real test images, corruptions that we
# regenerate, and a network trained for fewer epochs than the papers'. Each caption lists its
# departures. [The claims](claims) has every verdict, and says which claims these records do not
# test. [The notes](chapter_notes) have what we found by reading: among other things, a sign that is
# wrong in ReTTA's slides, and a row of its main table that comes from another set-up.
#
# ## Where to go
#
# | To | Read |
# |---|---|
# | learn the field | [The problem](chapter_problem), then [Entropy and energy](chapter_energy) |
# | understand the papers | [AEA](chapter_aea), [ReTTA](chapter_retta) |
# | see what held | [The claims](claims), and [AEA's Table 1](aea_table_01_cifar10) |
# | reimplement a method | [Notes on the papers](chapter_notes), [Twenty methods](chapter_methods) |
# | rerun a figure | [Running](../guide/running) |
# | try a new loss | [Try a new loss](guide_new_loss) |
# | adapt your own model | [Adapt your own model](guide_own_model) |
