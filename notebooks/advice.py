# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which method?
#
# You know what kind of model you have, and roughly how your images come. **What should you run?**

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

lab = Lab.of("advice", globals())

# %% [markdown]
# ## The runs
#
# They are those of [When adaptation hurts](when_it_hurts), where every method has its defaults.
# We sort its networks and its streams into kinds.

# %% tags=["runs"]
runs = lab.runs_of("when_it_hurts")
MODELS = {
    "BatchNorm": [
        "BatchNorm",
        "BatchNorm, CIFAR-100",
        "ResNet-56, CIFAR-100",
        "ResNet-50, ImageNet",
    ],
    "GroupNorm": ["GroupNorm", "GroupNorm, CIFAR-100"],
    "Transformer": ["ViT-Ti, ImageNet"],
}
STREAMS = {  # its streams on that page, and its flags for `tta predict`
    "may be clean": ([("clean", kind) for kind in ("shuffled", "imbalanced", "by class")], ""),
    "shifted, shuffled": ([("corrupted", "shuffled"), ("corrupted", "imbalanced")], ""),
    "shifted, a few at a time": (
        [("corrupted", "batches of 8"), ("corrupted", "one at a time")],
        "--batch-size 8",
    ),
    "shifted, 100 of a class in a row": (
        [("corrupted", "blocks"), ("corrupted", "one at a time, blocks")],
        "--order by_name",
    ),
    "shifted, a class at a time": ([("corrupted", "by class")], "--order by_name"),
}

# %% [markdown]
# The advice is `steady`, the default, unless another method gains over 2 points more in every case
# (a network and a stream) where both ran. We chose this rule after seeing the runs. A method that
# ran in only one case is never advised.

# %%
records = lab.records(runs)


def gains_in(network: str, stream: tuple[str, str], method: str) -> pd.Series:
    """Points over Source, for each corruption. A run that diverged gave no further answers."""
    ours, source = (
        pd.Series(r.column("correct").sum() / r.run.images for r in records[network, stream, m])
        for m in (method, "source")
    )
    return 100 * (ours - source)


def advise(networks: list[str], streams: list[tuple[str, str]], flags: str) -> dict[str, str]:
    cases = [key for key in records if key[0] in networks and key[1] in streams]
    if not cases:
        return {"Flags": f"--method steady {flags}", "Rate": "default", "Gain": "not measured"}
    gains = pd.Series({case: gains_in(*case).mean() for case in cases}).unstack()
    lead = gains.sub(gains["steady"], axis=0).dropna(axis=1, thresh=2).min()
    method = lead.idxmax() if lead.max() > 2 else "steady"
    its_cases = [case for case in cases if case[2] == method]
    own = pd.concat(gains_in(*case) for case in its_cases)
    rates = {records[case][0].run.method.options.get("lr") for case in its_cases}
    return {
        "Flags": f"--method {method} {flags}",
        "Rate": ", ".join(f"{rate:g}" for rate in sorted(rates - {None})) or "none",
        "Gain": f"{report.signed(own.min())} to {report.signed(own.max())}",
    }


advice = {
    f"{model}; {stream}": advise(networks, *STREAMS[stream])
    for model, networks in MODELS.items()
    for stream in STREAMS
}

# %% [markdown]
# ## The result
#
# With no labels, run this, and add the flags of your row. In Python it is
# `tta.adapt(model, method)`. Each rate is the method's default, so you need not give it.
# `predict` shuffles the folder. Give `--order by_name` only if the images must be answered in the
# order of their files' names.
#
# ```bash
# tta predict MODEL FOLDER > predictions.csv
# ```

# %% tags=["hide-input"]
report.Table(
    pd.DataFrame(advice).T,
    "The gain is in points of accuracy over the unadapted model, from the row's worst run to its "
    "best. A run is one network, stream and corruption, with one seed and under 2,000 images.",
    prose=True,
    title="What to run, by kind of model and of stream",
)

# %% [markdown]
# - **With a few hundred labels**, let your own images decide: `tta compare MODEL FOLDER --tune`
#   chooses the method and the rate, or says not to adapt. Do this before you use any method that
#   the table does not name. At its default rate, ROID can ruin a network that has no BatchNorm.
# - **For a paper**, [What helps?](what_helps) and [Tuned baselines](baselines) rank the methods on
#   long, shuffled streams. Their rates are tuned for those networks, and are no advice for yours.

# %% tags=["remove-input"]
report.remake(lab)
