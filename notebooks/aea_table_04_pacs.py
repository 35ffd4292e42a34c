# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 4: PACS
#
# A corruption is a shift that someone computed. PACS {cite}`li2017pacs` has natural ones: the same
# seven classes as photographs, paintings, cartoons and sketches. A model learns from one style and
# meets each of the others, and a target's error is the mean over its three sources:
#
# $$
# e_t = \frac{1}{3} \sum_{s \ne t} e_{s \to t} .
# $$ (pacs-error)
#
# **Does energy alignment help when the style changes?**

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

lab = Lab.of("aea_table_04", globals())

# %% [markdown]
# The paper gives no $C_0$ for PACS. We take CIFAR-10's 0.99, since the number of classes is
# similar. Every backbone starts from ImageNet's photographs, which makes that style an easier
# target. At `reduced` scale the network is smaller than the paper's and sees smaller images:
# compare the gaps between rows, not their level.

# %% tags=["runs"]
styles = ["photo", "art_painting", "cartoon", "sketch"]
pacs = {source: lab.benchmark(f"pacs_from_{source}", "baseline") for source in styles}
runs = {
    (source, report.title(method)): pacs[source].runs(method)
    for source in styles
    for method in ["source", "bn", "tent", "t3a", "sar", "aea"]
}

# %% [markdown]
# ## The result

# %%
rows = report.blocks(lab.records(runs))
frame = pd.concat(report.errors(rows[source]).assign(source=source) for source in styles)
merged = {label: [r for source in styles for r in rows[source][label]] for label in rows["photo"]}
setting, paper = report.caption(merged, pacs["photo"]), report.published("aea", 4)
paper = paper.rename(report.title)
photo_first = frame.sort_values("corruption", key=lambda name: name != "photo", kind="stable")
both = pd.concat([frame.assign(corruption="mean"), photo_first])
notes = "Online error in % on each target, as the mean over its sources."
report.mean_table(
    both, "corruption", "error", notes, setting, paper, title="Error on PACS, by target style"
)

# %% [markdown]
# A mean over sources hides how much they differ. Here are the twelve pairs.

# %% tags=["hide-input"]
pairs = frame.source.str[0].str.upper() + "→" + frame.corruption.str[0].str.upper()
notes = "Online error in %, from source to target, by their initials. The runs are those above."
report.mean_table(
    frame.assign(pair=pairs),
    "pair",
    "error",
    notes,
    spread=False,
    title="Error on PACS, by pair of styles",
)

# %% [markdown]
# ## The claims
#
# Each margin is a mean over the twelve pairs. The last part compares AEA, on each target style,
# with the best other method there.


# %% tags=["hide-input"]
def over_pairs(higher: str, lower: str) -> report.Margin:
    return report.Margin.joined(*(report.margin(rows[s], higher, lower) for s in styles))


def beats(rival: str, primary: bool = False) -> report.Claim:
    baseline = "TENT" if rival == "BN" else rival
    gate = report.Gate(baseline, "BN", over_pairs(baseline, "BN"))
    ours, theirs = over_pairs("AEA", rival), paper.loc[rival] - paper.loc["AEA"]
    return report.Claim(4, f"PACS: AEA beats {rival}", ours, theirs, gate=gate, primary=primary)


runner_up = frame.pivot_table("error", "row", "corruption").drop("AEA").idxmin()
by_target = {
    f"{target.replace('_', ' ')}, against {rival}": over_pairs("AEA", rival).only([target])
    for target, rival in runner_up.items()
}
over_tent = beats("TENT", primary=True)
report.verdicts(
    lab.scale,
    over_tent,
    beats("SAR"),
    beats("BN"),
    report.everywhere(4, "PACS: AEA is the best on each style", by_target, gate=over_tent.gate),
)

# %% tags=["remove-input"]
report.remake(lab)
