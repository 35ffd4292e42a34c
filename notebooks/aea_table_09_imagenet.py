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
import pandas as pd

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


def tuned_runs(finish: bool) -> dict:
    """The grid and then the test, as far as they are known."""
    contenders = {"TENT, tuned": ("tent", {}), "AEA, tuned": ("aea", {})}
    held_out = four.replace(corruptions=["speckle_noise"])
    tuning = lab.tuning(held_out, contenders, (1e-4, 0.01), finish)
    found = {("grid", key): group for key, group in tuning.runs.items()}
    return found | {("four", label): group for label, group in tuning.runs_on(four).items()}


runs |= tuned_runs(finish=False)

# %% [markdown]
# ## The result

# %% tags=["hide-input"]
rows = report.blocks(lab.records(runs))
records = rows["main"]
paper = report.published("aea", 9).rename(report.title)
report.error_table(records, paper, imagenet)

# %% tags=["remove-input"]
lead = paper - paper.loc["AEA"]
over_tent, thirds = report.margin(records, "AEA", "TENT"), report.thirds(records, "AEA", "TENT")
ahead = sum(over_tent.only([name]).mean > 0 for name in over_tent.corruptions)
ours = report.mean_errors(records)["mean"]
report.checked(
    lab,
    f"""
    AEA leads TENT by {over_tent:points}, where the paper has {lead.loc["TENT", "mean"]:.1f}. It is
    ahead on {ahead} of {len(over_tent.corruptions)} corruptions. The direction is the paper's, but
    these streams have {imagenet.images:,} images against its 50,000, and are too short for
    [a verdict](verdict_rule). The lead grows from {thirds["first"].text()} in their first third to
    {thirds["last"].text()} in their last.

    Our images are also easier than the paper's: Source has {ours["Source"]:.1f} % error, against
    {paper.loc["Source", "mean"]:.1f}. We did not tune the rate, so a part of the lead may be
    [a longer step](aea_step_length).
    """,
    over_tent.sign > 0,
    thirds["first"].mean < thirds["last"].mean,
    ours["Source"] < paper.loc["Source", "mean"],
)

# %% [markdown]
# ## The paper's other rivals
#
# At `reduced` scale, SHOT, Conjugate PL and SAR run only on a cheaper stand-in: four corruptions of
# 1,000 photographs, each shown twice. The network has probably trained on those. At the other
# scales the two tables have the same streams.

# %% tags=["hide-input"]
report.error_table(rows["rivals"], paper, cheaper)

# %% [markdown]
# ## Without the JPEG step
#
# ImageNet-C was saved as JPEG at quality 85, after it was corrupted. At severity 5, contrast leaves
# an image about a dozen grey levels, and the compression removes much of what they show. We added
# that step after seeing BN's error on contrast far below the paper's. Here is BN on the first
# table's streams, with the step and without it. At `paper` scale both rows read the released files.

# %% tags=["hide-input"]
storage = rows["storage"]
# One row at a time, because `report.errors` refuses rows whose images differ.
stored = pd.concat(report.errors({label: row}) for label, row in storage.items())
by_storage = stored.pivot_table("error", "row", "corruption", sort=False)
by_storage.loc["BN, quoted"] = paper.loc["BN"]
cells = by_storage.map("{:.1f}".format).rename(columns=lambda name: name.replace("_", " "))
setting = " ".join(f"{label}: {report.caption({label: row})}" for label, row in storage.items())
report.Table(
    cells.rename_axis(index=None, columns=None),
    f"Online error in %. The quoted row is the paper's own, on the released files. {setting}",
    title="BN with the JPEG step and without it",
    folded=setting,
)

# %% tags=["remove-input"]
added = by_storage.loc["BN, as JPEG"] - by_storage.loc["BN, lossless"]
report.checked(
    lab,
    f"""
    The step adds {added.max():.1f} points of error on contrast, and at most
    {added.drop(added.idxmax()).max():.1f} on the other corruptions.
    """,
    added.idxmax() == "contrast",
)

# %% [markdown]
# ## The claims
#
# Each of the paper's margins here is over the corruptions that we ran for it. A stream far shorter
# than the paper's favours whichever method moves fastest.

# %% tags=["hide-input"]
report.verdicts(
    lab.scale,
    report.beats(
        14, records, "AEA", "TENT", lead.loc["TENT"], still="BN", on="ImageNet-C", primary=True
    ),
    report.beats(14, rows["rivals"], "AEA", "SAR", lead.loc["SAR"], still="BN", on="ImageNet-C"),
)

# %% tags=["remove-input"]
report.remake(lab)
