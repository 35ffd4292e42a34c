# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 12: segmentation
#
# A camera on a car gives one frame at a time, and each of its pixels needs a label. Every pixel is
# then a sample for the loss. The score is the intersection over union of the predicted region $P_k$
# and the true one $T_k$, averaged over classes:
#
# $$
# \text{mIoU} = \operatorname{mean}_k \frac{|P_k \cap T_k|}{|P_k \cup T_k|} .
# $$ (miou)
#
# **Does AEA help frame by frame?**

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
from collections.abc import Callable

import numpy as np
import pandas as pd

from tta import report
from tta.runs import Lab, Record

lab = Lab.of("aea_table_12", globals())

# %% [markdown]
# ## The runs
#
# The paper follows Volpi et al. {cite}`volpi2022oasis`, from the game GTA5 to five cities of
# Cityscapes {cite}`cordts2016cityscapes`. Each frame moves BatchNorm's stored statistics a tenth of
# the way to its own, the method takes its step, and only then is the frame predicted. LCS sums
# the head's weights over its taps. At `reduced` scale CamVid {cite}`brostow2009camvid` stands in: a
# model that learned by daylight meets dusk, and corrupted daylight.
#
# The paper gives no learning rate for this table, so we try three readings.
#
# - **Tuned.** TENT and AEA each get the rate with the best mIoU on three corruptions that no table
#   tests. Cityscapes has no such corruptions, so `paper` scale
#   leaves it out.
# - **Both at 0.01**, the lowest rate that Volpi et al. sweep. Their optimiser has no momentum, so
#   in the long run this is the step of AEA's main tables, 0.001 with momentum.
# - **AEA at 0.001**, since the paper says that AEA keeps its main settings. This is the
#   primary part.
#
# We added the last reading, and a tuned EM + SFEA (AEA without LCS), after seeing AEA lose at 0.01.

# %% tags=["runs"]
METHODS = ["source", "bn", "tent", "aea"]
frames, first = lab.benchmark("segmentation_balanced"), lab.benchmark("segmentation")
contenders = {"TENT": ("tent", {}), "EM + SFEA": ("aea", {"lcs_weight": 0}), "AEA": ("aea", {})}
runs, tried = {}, {}
for part, benchmark in {"test": frames, "first": first}.items():
    runs |= {(part, report.title(name)): benchmark.runs(name) for name in METHODS}
    runs[part, "AEA, rate 0.001"] = benchmark.runs("aea", lr=0.001)
if frames.origin == "regenerated":
    tuning = lab.tuning(frames, contenders)
    tried = tuning.records
    runs |= {("test", f"{label}, tuned"): row for label, row in tuning.runs_on(frames).items()}

# %% [markdown]
# ## The result
#
# As published, mIoU is taken in each frame, over the classes that it shows, and then averaged.


# %% tags=["hide-cell"]
def per_frame(record: Record) -> float:
    return record.miou


def table(rows: dict, measure: Callable, notes: str, **more: object) -> report.Table:
    scores = [np.nan if r.diverged else measure(r) for row in rows.values() for r in row]
    frame = report.errors(rows).assign(miou=scores)
    for lost in frame[frame.collapsed].itertuples():
        notes += f" {lost.row} collapsed on {lost.corruption.replace('_', ' ')}."
    both = pd.concat([frame.assign(corruption="mean"), frame])
    return report.mean_table(both, "corruption", "miou", notes, **more)


# %%
parts = report.blocks(lab.records(runs))
records = parts["test"]
TUNED = ("AEA, tuned", "TENT, tuned")
main_pair = TUNED if tried else ("AEA", "TENT")
paper = report.published("aea", 12).rename(report.title)
setting = report.caption(records, frames)
table(
    records,
    per_frame,
    "Mean over frames of mIoU in %, higher is better.",
    setting=setting,
    quoted=paper,
    title="Segmentation, scored frame by frame",
)


# %% tags=["remove-input"]
def lead(higher: str, lower: str, rows: dict = records) -> report.Margin:
    return report.margin(rows, higher, lower, per_frame)


def with_tuned_rates() -> report.Prose:
    aea, tent = TUNED
    without_lcs = lead("EM + SFEA, tuned", tent)
    return report.checked(
        lab,
        f"""
        With tuned rates TENT improves on BN ({lead(tent, "BN"):points}). AEA adds almost nothing to
        BN ({lead(aea, "BN").text()}), and so trails TENT ({lead(aea, tent).text()}). It also trails
        under both other readings of its rate, and when tuned without LCS ({without_lcs.text()}).

        This is a small network on other roads, and we chose it because TENT works on it, which may
        favour TENT. The paper does not say how AEA treats pixels either. So this is an analogue,
        and gives no verdict on the paper's table.
        """,
        lead(aea, tent).sign < 0 < lead(tent, "BN").sign,
        abs(lead(aea, "BN").mean) < 0.3,
        all(lead(label, "TENT").sign < 0 for label in ("AEA", "AEA, rate 0.001")),
        without_lcs.sign < 0,
    )


with_tuned_rates() if main_pair == TUNED else None

# %% [markdown]
# Most work on segmentation adds up the regions over a whole data set first. That also charges a
# class for being predicted in a frame that lacks it.

# %% tags=["hide-input"]
table(
    records,
    lambda r: r.column("pooled_miou")[-1],
    "mIoU in % of each whole stream, from the same runs.",
    title="Segmentation, scored over the whole stream",
)

# %% tags=["hide-input"]
import seaborn as sns

CLASSES = {
    "camvid": "sky, building, pole, road, pavement, tree, sign, fence, car, pedestrian, cyclist",
    "cityscapes": "road, pavement, building, wall, fence, pole, traffic light, sign, vegetation, "
    "terrain, sky, person, rider, car, truck, bus, train, motorcycle, bicycle",
}
streams = [k for k, record in enumerate(records["Source"]) if record.run.seed == frames.seeds[0]]
pictured = ["Source", "BN", *reversed(main_pair)]
axes = report.panels(2 + len(pictured), len(streams), height=1.0, squeeze=False)
colours = np.ones((256, 3))  # white for pixels without a label
colours[:20] = [*sns.color_palette("colorblind"), *sns.color_palette("dark")]
for panels, k in zip(axes, streams, strict=True):
    source = records["Source"][k]
    shown = {"Frame": source.picture("frame"), "Labels": colours[source.picture("truth")]}
    for label in pictured:
        record = records[label][k]
        shown[label] = colours[[[255]] if record.diverged else record.picture("prediction")]
    for panel, (title, image) in zip(panels, shown.items(), strict=True):
        panel.imshow(image, interpolation="nearest")
        panel.set(xticks=[], yticks=[], frame_on=False)
        panel.set_title(title.replace(", ", ",\n") if k == 0 else "")
    panels[0].set_ylabel(source.run.shift.corruption.replace("_", "\n"))
names = CLASSES[frames.dataset].split(", ") if frames.dataset in CLASSES else []
for k, name in enumerate(names):
    axes[0, 0].scatter([], [], color=colours[k], marker="s", label=name)
report.figure(
    axes,
    "The last frame of each stream, its labels, and each method's prediction. White has no label.",
    setting,
)

# %% [markdown]
# In the masks, watch small regions such as pavements. A loss averaged over pixels gives them little
# say, while mIoU counts them as much as the road.
#
# ## How much the rate matters

# %% tags=["hide-input"]
held_out = report.by_rate(tried, "mIoU (%)")
if held_out.empty:
    by_rate = report.Prose("These images have no held-out corruptions, so no rate was tuned.")
else:
    panel = report.panels(height=2.6)
    panel.set_xscale("log")
    report.lines(panel, held_out, "Learning rate", "mIoU (%)", marker="o")
    by_rate = report.figure(
        panel,
        "Mean mIoU on the three held-out corruptions, by learning rate.",
        "They corrupt the same daylight frames as the test's corruptions do.",
    )
by_rate

# %% [markdown]
# ## A segmenter on which TENT gains nothing
#
# The network above learns from single frames, as Volpi et al.'s does, with more weight on rare
# classes. That weight can make it predict rare classes too readily, so a part of any gain may come
# only from undoing this. We trained it after finding that TENT gains nothing on the plainer one
# below, and fixed the comparisons before AEA ran on it. At the other scales the two are the same.

# %% tags=["hide-input"]
table(
    parts["first"],
    per_frame,
    "Mean over frames of mIoU in %, higher is better.",
    setting=report.caption(parts["first"], first),
    title="Segmentation with the plainer segmenter",
)

# %% [markdown]
# ## The claims
#
# Margins are points of mIoU per frame. The paper's are set beside ours only where we run its
# cities. "The best on each stream" sets AEA against whichever other method does best there.


# %% tags=["hide-input"]
def gate_of(tent: str, rows: dict = records) -> report.Gate:
    return report.Gate("TENT", "BN", lead(tent, "BN", rows))


def beats(
    on: str, pair: tuple[str, str], gate: report.Gate, rows: dict = records, primary: bool = False
) -> report.Claim:
    rival = pair[1].removesuffix(", tuned")
    theirs = (paper.loc["AEA"] - paper.loc[rival]).drop("mean")
    text = f"{on}: AEA beats {rival}"
    return report.Claim(17, text, lead(*pair, rows), theirs, gate=gate, primary=primary)


aea, tent = main_pair
on = "Segmentation, tuned" if main_pair == TUNED else "Segmentation"
leads = [lead(aea, rival) for rival in (tent, "BN", "Source")]
by_stream = {
    name.replace("_", " "): min((m.only([name]) for m in leads), key=lambda m: m.mean)
    for name in frames.corruptions
}
gate, at_shared_rate = gate_of(tent), gate_of("TENT")
on_first = gate_of("TENT", parts["first"])
report.verdicts(
    lab.scale,
    beats(on, main_pair, gate),
    beats(on, (aea, "BN"), gate),
    beats(on, (aea, "Source"), gate),
    report.everywhere(17, f"{on}: AEA is the best on each stream", by_stream, gate=gate),
    beats("Segmentation, both at 0.01", ("AEA", "TENT"), at_shared_rate),
    beats("Segmentation, AEA at 0.001", ("AEA, rate 0.001", "TENT"), at_shared_rate, primary=True),
    beats("The plainer segmenter, both at 0.01", ("AEA", "TENT"), on_first, parts["first"]),
)

# %% tags=["remove-input"]
report.remake(lab)
