# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 13: adapting on a part of the target
#
# Source-free domain adaptation is the offline cousin of test-time adaptation: train on unlabelled
# target images, stop, and only then predict all of them. If AEA adapts in fewer batches, it should
# need fewer images. **How far does it get on a share $f$ of the target?**
#
# $$
# \text{accuracy}(f) = \frac{1}{N} \sum_{i=1}^{N} \bigl[\, \hat{y}(x_i; \theta_{fN}) = y_i \,\bigr]
# $$ (source-free-accuracy)
#
# Here $\theta_{fN}$ are the weights after one pass over the first $fN$ images of the stream.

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

lab = Lab.of("aea_table_13", globals())

# %% [markdown]
# The paper gives no epochs, optimiser or norm-layer mode. Its TENT starts close to BN, which
# suggests one pass and batch statistics, so that is what we do. Its SHOT {cite}`liang2020shot` is
# then the online form. SHOT was made to run offline, for many epochs with clustered pseudo-labels,
# and we add that form, with TTAB's settings, at three shares.

# %% tags=["runs"]
cifar, one_seed = lab.benchmark("cifar10_c", "curve"), lab.benchmark("cifar10_c", "picture")
shares = {f"{10 * k} %": max(1, round(k / 10 * cifar.batches)) for k in range(1, 11)}
scored = cifar.probing("accuracy", after=shares.values(), images=None)
runs = {
    "Source": one_seed.probing("accuracy", after=[0], images=None).runs("source"),
    "TENT": scored.runs("tent"),
    "SHOT": scored.runs("shot"),
    "AEA": scored.runs("aea"),
}
for share in ("10 %", "30 %", "100 %"):
    offline = one_seed.probing("accuracy", after=[shares[share]], images=None)
    runs[f"SHOT, offline on {share}"] = offline.runs("shot_offline")
gate_runs = {"SHOT": cifar.runs("shot"), "BN": cifar.runs("bn")}
gate_runs["Source"] = lab.benchmark("cifar10_c", "baseline").runs("source")

# %% [markdown]
# ## The result

# %%
records = lab.records(runs)
frame = pd.DataFrame(
    {
        "row": label.split(" on ")[0],
        "share": share,
        "seed": record.run.seed,
        "accuracy": record.probe("accuracy", batches),
    }
    for label, row in records.items()
    for share, batches in shares.items()
    for record in row
    if " on " not in label or label.endswith(f" {share}")
)

# %% tags=["hide-input"]
paper = report.published("aea", 13).rename(
    index=report.title, columns=lambda f: f"{100 * float(f):.0f} %"
)
notes = "Accuracy in % on all target images, by the share adapted on, rounded to whole batches."
setting = report.caption(records, cifar)
report.mean_table(
    frame,
    "share",
    "accuracy",
    notes,
    setting,
    paper,
    spread=False,
    title="Accuracy after adapting on a part of the target",
)

# %% tags=["hide-input"]
axes, x = report.panels(), "Share of the target adapted on (%)"
adapted = frame[frame.row != "Source"].assign(**{x: frame.share.str[:-2].astype(int)})
report.lines(axes, adapted, x, "accuracy", marker="o")
report.figure(axes, "Accuracy on the whole target against the share adapted on.", setting)


# %% [markdown]
# ## The claims
# %% tags=["hide-input"]
def accuracy(label: str, share: str) -> report.Margin:
    return report.amount(records[label], lambda record: record.probe("accuracy", shares[share]))


gate = report.Gate.of(lab.records(gate_runs), "SHOT", still="BN")
claims = [
    report.Claim(
        18,
        f"AEA on 30 % of the target beats online SHOT on {share}",
        accuracy("AEA", "30 %") - accuracy("SHOT", share),
        paper.loc["AEA", "30 %"] - paper.loc["SHOT", share],
        gate=gate,
        primary=share == "30 %",
    )
    for share in ("30 %", "100 %")
]
report.verdicts(
    lab.scale,
    *claims,
    unadapted=[(lab.records(gate_runs)["Source"], report.published("aea", 1).loc["source"])],
)

# %% tags=["remove-input"]
curve = frame[frame.row == "AEA"].groupby("share", sort=False).accuracy.mean()
offline = {s: accuracy(f"SHOT, offline on {s}", s).mean for s in ("10 %", "30 %", "100 %")}
report.Prose(f"""
AEA peaks at {curve.max():.1f} % on {curve.idxmax()} of the target, and ends at
{curve.iloc[-1]:.1f} %. The paper's row peaks at 70 %.

Offline SHOT is not the paper's comparison as we read it, and has one seed, so it gets no verdict.
By passing over the images many times, it reaches {offline["10 %"]:.1f} % on a tenth of them and
{offline["100 %"]:.1f} % on all. On 30 % it has {offline["30 %"]:.1f} %, where AEA has
{curve["30 %"]:.1f} %. So online SHOT may be short of steps, and not of images.
""")

# %% tags=["remove-input"]
report.remake(lab)
