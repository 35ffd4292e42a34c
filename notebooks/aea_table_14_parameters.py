# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # AEA Table 14: which parameters are updated
#
# AEA trains only the scale $\gamma$ and shift $\beta$ of the BatchNorm layers, a fraction of a
# percent of the network. Perhaps its terms only help because so little can move.
# **Does the order of the losses survive when the whole feature extractor trains?**
#
# $$
# \theta \leftarrow \theta - \eta \, \nabla_\theta \mathcal{L},
# \qquad \theta = \{\gamma, \beta\} \quad \text{or} \quad \theta = \text{all but the classifier}
# $$ (trained-parameters)
#
# The classifier stays frozen in both. The paper has one learning rate for all its experiments.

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

lab = Lab.of("aea_table_14", globals())

# %% tags=["runs"]
cifar = lab.benchmark("cifar10_c", "spread")
losses = {"TENT": ("tent", {}), "EM + SFEA": ("aea", {"lcs_weight": 0}), "AEA": ("aea", {})}
trained = {"BatchNorm": "norm", "Feature extractor": "feature_extractor"}
runs = {
    f"{label}, {part}": cifar.runs(method, trainable=trainable, **options)
    for label, (method, options) in losses.items()
    for part, trainable in trained.items()
}
at_papers_rate = dict(runs)
gate_runs = {"TENT": runs["TENT, Feature extractor"], "BN": cifar.runs("bn")}
unfrozen = {
    label: (method, options | {"trainable": "feature_extractor"})
    for label, (method, options) in losses.items()
}


def tuned_runs(finish: bool) -> dict:
    """With the whole extractor training: the grid and then the test, as far as they are known."""
    tuning = lab.tuning(cifar, unfrozen, (3e-5, 3e-3), finish)
    found = {("grid", key): group for key, group in tuning.runs.items()}
    return found | {("test", label): group for label, group in tuning.runs_on(cifar).items()}


runs |= tuned_runs(finish=False)

# %% [markdown]
# ## The result
#
# The quoted values are means over all fifteen corruptions, so compare their differences with ours
# and not their level.

# %% tags=["hide-input"]
records = lab.records(at_papers_rate)
frame = report.errors(records)
frame[["row", "trained"]] = frame.row.str.split(", ", expand=True)
quoted = report.published("aea", 14)["mean"]
everything = quoted.filter(like="_all_params").rename(lambda name: name.removesuffix("_all_params"))
paper = (
    quoted.to_frame("BatchNorm").assign(**{"Feature extractor": everything}).rename(report.title)
)
setting = report.caption(records, cifar)
report.mean_table(
    frame,
    "trained",
    "error",
    "Mean online error in %.",
    setting,
    paper,
    title="Error, by which parameters are trained",
)

# %% [markdown]
# Here are the same runs by corruption.

# %% tags=["hide-input"]
report.error_table(records, benchmark=cifar)

# %% [markdown]
# ### With each rate tuned
#
# Training more parameters at the same rate is a longer step, and [so is adding
# SFEA](aea_step_length). The two together may overshoot. So with the whole extractor training, each
# loss also gets the rate that is best on the three corruptions that no table tests.

# %% tags=["hide-input"]
tuned = report.blocks(lab.records(tuned_runs(finish=True)))
report.error_table(tuned["test"], benchmark=cifar)

# %% tags=["remove-input"]
harm = report.margin(records, "EM + SFEA, Feature extractor", "TENT, Feature extractor")
sfea, aea = (report.margin(tuned["test"], label, "TENT") for label in ("EM + SFEA", "AEA"))
report.checked(
    lab,
    f"""
    On our network, most of SFEA's harm comes from the rate. Its margin over TENT goes from
    {harm.text()} to {sfea:points}. With LCS as well, tuned AEA is ahead of tuned TENT, by
    {aea:points}.
    """,
    harm.mean / 2 < sfea.low and sfea.sign < 0,
    aea.sign > 0,
    tuned["test"]["EM + SFEA"][0].run.method.options["lr"] < 0.001,
)

# %% [markdown]
# ## The claims
#
# Our steps with the whole feature extractor training match a reference trajectory in the tests.
# We added the second and third seeds, and then the tuned rates, after the first seed went against
# the paper. The primary part keeps the paper's rate.

# %% tags=["hide-input"]
baselines = lab.records(gate_runs)
gate = report.Gate.of(baselines, "TENT", still="BN")
tuned_gate = report.Gate.of(baselines | {"TENT": tuned["test"]["TENT"]}, "TENT", still="BN")


def helps(term: str, before: str, after: str, primary: bool = False) -> report.Claim:
    ours = report.margin(records, f"{after}, Feature extractor", f"{before}, Feature extractor")
    errors = paper["Feature extractor"]
    theirs = pd.Series({"mean": errors[before] - errors[after]})
    text = f"With the whole feature extractor training, adding {term} raises accuracy"
    return report.Claim(6, text, ours, theirs, gate=gate, primary=primary)


def helps_when_tuned(term: str, before: str, after: str) -> report.Claim:
    ours = report.margin(tuned["test"], after, before)
    text = (
        f"With the whole feature extractor training at tuned rates, adding {term} raises accuracy"
    )
    return report.Claim(6, text, ours, gate=tuned_gate)


report.verdicts(
    lab.scale,
    helps("SFEA", "TENT", "EM + SFEA", primary=True),
    helps("LCS", "EM + SFEA", "AEA"),
    helps_when_tuned("SFEA", "TENT", "EM + SFEA"),
    helps_when_tuned("LCS", "EM + SFEA", "AEA"),
)

# %% tags=["remove-input"]
each = [f"{c.replace('_', ' ')} {report.signed(harm.only([c]).mean)}" for c in harm.corruptions]
report.Prose(
    f"At the paper's rate, SFEA's margin on each corruption is, in points: {', '.join(each)}."
)

# %% tags=["remove-input"]
report.remake(lab)
