# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Head to head
#
# AEA beats TENT in its own paper and loses to it in ReTTA's, whose row for AEA [comes from another
# set-up](chapter_notes). Both papers also give every method one learning rate. But a step is the
# rate times the gradient,
#
# $$
# \theta \leftarrow \theta - \eta \, \bigl(\nabla \mathcal{L}_\text{EM}
#   + \nabla \mathcal{L}_\text{added}\bigr) ,
# $$ (step-length)
#
# so an added term that points the way of entropy is only a higher $\eta$. **Which gains survive
# when each method gets its own best rate?**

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

import pandas as pd

from tta import report
from tta.data.corruptions import HELD_OUT
from tta.runs import Benchmark, Lab, Run

lab = Lab.of("head_to_head", globals())

# %% [markdown]
# ## The rules
#
# All contenders get the same model, images, order and optimiser, and differ in nothing but the
# method and its rate. Beside the two papers' methods are their baselines, and two later ones, ROID
# {cite}`marsden2024roid` and CMF {cite}`lee2024cmf`. "DeYO + TCC" is ReTTA without its score
# matching, and "DeYO + SFEA" lends DeYO AEA's energy term.
#
# The mild stream uses the BatchNorm network. Label shift defeats batch statistics whatever the
# loss, so it uses the GroupNorm one.

# %%
streams = {
    "Mild": lab.benchmark("mild", "match"),
    "Label shift": lab.benchmark("label_shift_gn", "match"),
}
methods = ["tent", "eata", "sar", "deyo", "roid", "cmf", "aea", "retta"]
contenders = {report.title(name): (name, {}) for name in methods} | {
    "DeYO + TCC": ("retta", {"ssm_weight": 0}),
    "DeYO + SFEA": ("deyo", {"sfea_weight": 1.0}),
}


def runs_of(benchmark: Benchmark, label: str, **rate: float) -> list[Run]:
    method, options = contenders[label]
    return benchmark.runs(method, optimizer="sgd", **options, **rate)


# %% [markdown]
# Rates are chosen on corruptions that no table tests, with one seed and streams of the test's
# length. Everyone gets the same grid. It starts with five rates, and grows at either end for as
# long as someone's best lies there.
#
# The mild stream is tuned on speckle noise. Under label shift the best rate depends far more on the
# corruption, so there we use all three that are held out.

# %%
RATES = [1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0]
FIRST_GRID = {"Mild": (5, 10), "Label shift": (2, 7)}
TUNED_ON = {"Mild": HELD_OUT[:1], "Label shift": HELD_OUT}


def best_rates(tried: dict) -> dict[str, float]:
    accuracy = pd.Series({key: report.amount(records).mean for key, records in tried.items()})
    return accuracy.fillna(0).unstack(sort=False).idxmax(axis=1).to_dict()  # NaN: diverged


def tuning(stream: str, find: Callable[[dict], dict | None]) -> dict:
    """The grid's runs, as far as the records that `find` has can tell."""
    test, (low, high) = streams[stream], FIRST_GRID[stream]
    held_out = test.replace(corruptions=TUNED_ON[stream], seeds=test.seeds[:1])
    while True:
        grid = {(c, lr): runs_of(held_out, c, lr=lr) for c in contenders for lr in RATES[low:high]}
        best = best_rates(tried).values() if (tried := find(grid)) else []
        wider = (
            max(low - (RATES[low] in best), 0),
            min(high + (RATES[high - 1] in best), len(RATES)),
        )
        if wider == (low, high):
            return grid
        low, high = wider


# %% [markdown]
# Then comes the test. It adds Source, and TENT and AEA at the rate of ReTTA's [Table
# 1](retta_table_01_mild) or [2](retta_table_02_label_shift) here. A few batches are
# also run for the clock alone.


# %% tags=["runs"]
def test(stream: str, best: dict[str, float]) -> dict:
    benchmark = streams[stream]
    return {
        "Source": benchmark.runs("source"),
        **{label: runs_of(benchmark, label, lr=lr) for label, lr in best.items()},
        **{f"{label}, untuned": runs_of(benchmark, label) for label in ("TENT", "AEA")},
    }


def timing(stream: str, best: dict[str, float]) -> dict:
    benchmark = streams[stream]
    clock = benchmark.replace(
        corruptions=benchmark.corruptions[:1],
        seeds=benchmark.seeds[:1],
        images=min(benchmark.images, 10 * benchmark.batch_size),
        timed_on="cuda" if lab.device.startswith("cuda") else "cpu",
    )
    return {label: runs_of(clock, label, lr=lr) for label, lr in best.items()}


runs = {}
for stream in streams:
    stages = [tuning(stream, lab.stored)]
    if tried := lab.stored(stages[0]):
        stages += [test(stream, best_rates(tried)), timing(stream, best_rates(tried))]
    runs |= {
        (stream, k, key): group for k, stage in enumerate(stages) for key, group in stage.items()
    }

# %% [markdown]
# ## The rates

# %% tags=["hide-input"]
tried = {stream: lab.records(tuning(stream, lab.records)) for stream in streams}
best = {stream: best_rates(tried[stream]) for stream in streams}
x = "Learning rate"
frame = pd.DataFrame(
    {"row": label, x: lr, "seed": r.run.seed, "accuracy": r.accuracy}
    | {"title": f"{stream}: {r.run.shift.corruption}".replace("_", " ")}
    for stream in streams
    for (label, lr), records in tried[stream].items()
    for r in records
    if " + " not in label
)
axes = report.panels(2, rows=2, height=2.7)
for panel, (title, part) in zip(axes.flat, frame.groupby("title", sort=False), strict=True):
    report.lines(panel, part, x, "accuracy", marker="o")
    panel.set(xscale="log", title=title)
settings = " ".join(
    report.caption({f"{label} {lr}": row for (label, lr), row in tried[stream].items()})
    for stream in streams
)
report.figure(
    axes,
    "Online accuracy on the held-out corruptions, by learning rate. CMF builds on ROID and ReTTA "
    "on DeYO, and their curves may hide those.",
    settings,
)


# %% tags=["hide-input"]
def chosen(stream: str, label: str) -> str:
    lr = best[stream][label]
    return f"{lr:g}" + " (at the edge)" * (lr in (RATES[0], RATES[-1]))


cells = pd.DataFrame({s: {label: chosen(s, label) for label in contenders} for s in streams})
notes = (
    "The rate with the best mean accuracy on the held-out corruptions. The grid ends at "
    f"{RATES[0]:g}, where a method all but stops learning: one that is best there is switched off."
)
report.Table(cells, notes)

# %% [markdown]
# ## The match
#
# First the mild stream, then label shift.

# %% tags=["hide-input"]
rows = {stream: lab.records(test(stream, best[stream])) for stream in streams}
report.accuracy_table(rows["Mild"], benchmark="mild")

# %% tags=["hide-input"]
report.accuracy_table(rows["Label shift"], benchmark="label_shift_gn")

# %% [markdown]
# Every row met the same images in the same order, so the differences are paired.

# %% tags=["hide-input"]
pairs = [("AEA, untuned", "TENT, untuned"), ("AEA", "TENT"), ("ReTTA", "AEA"), ("ReTTA", "DeYO")]
pairs += [("DeYO + TCC", "DeYO"), ("ReTTA", "DeYO + TCC"), ("DeYO + SFEA", "DeYO")]
pairs += [(label, "TENT") for label in ("EATA", "SAR", "DeYO", "ROID", "CMF", "ReTTA")]
lead = {s: {pair: report.margin(rows[s], *pair) for pair in pairs} for s in streams}
cells = pd.DataFrame({s: {" over ".join(p): str(m) for p, m in lead[s].items()} for s in streams})
notes = (
    "Points of accuracy, ± the 95 % t interval. None is corrected for the number of comparisons."
)
report.Table(cells, notes)

# %% [markdown]
# ## Accuracy against compute

# %% tags=["hide-input"]
clocks = {stream: lab.records(timing(stream, best[stream])) for stream in streams}
steps = {s: report.by_batch(clocks[s]).groupby("row", sort=False).step.median() for s in streams}
cost = {s: seconds / seconds["TENT"] for s, seconds in steps.items()}
scores = {s: report.mean_errors(rows[s]).loc[list(contenders)] for s in streams}
axes = report.panels(2, height=3.4)
for panel, stream in zip(axes, streams, strict=True):
    for marker, (label, (error, deviation, _)) in zip(
        "osD^v<>P*X", scores[stream].iterrows(), strict=True
    ):
        look = {"marker": marker, "linestyle": "", "color": report.colour(label.split(" + ")[0])}
        panel.errorbar(cost[stream][label], 100 - error, deviation, label=label, **look)
    panel.set(xlabel="Time for a step (TENT = 1)", ylabel="Accuracy (%)", title=stream)
report.figure(
    axes,
    "Mean accuracy at the tuned rate, ± 1 deviation over seeds, against the median time of a step.",
    "Each time is from ten steps, so small differences are noise. Times: "
    + " ".join(report.caption(clocks[stream]) for stream in streams),
)

# %% [markdown]
# ## The answers
#
# These are written from the records. "Yes" and "no" need an interval that excludes zero.


# %% tags=["hide-input"]
def outcome(stream: str, *pair: str) -> str:
    if all(best[stream].get(label) == RATES[0] for label in pair):
        return "moot, since tuning switches both off"
    margin = lead[stream][pair]
    return {1: "yes", 0: "not resolved", -1: "no"}[margin.sign] + f", {margin}"


def answer(question: str, *pair: str) -> str:
    return f"- **{question}** " + " ".join(f"{s}: {outcome(s, *pair)}." for s in streams)


def advice(stream: str) -> str:
    errors = scores[stream].loc[[report.title(name) for name in methods], "mean"]
    top, *others = errors.dropna().sort_values().index
    level = [label for label in others if report.margin(rows[stream], top, label).sign == 0]
    found = f"{top} is the most accurate, at {cost[stream][top]:.1f} times TENT's time"
    return found + f"; these runs cannot tell it from {', '.join(level)}" * bool(level)


answers = [
    answer("Does AEA beat TENT at the one rate that both are given?", *pairs[0]),
    answer("Does it still, once both rates are tuned?", "AEA", "TENT"),
    answer("Does ReTTA beat DeYO by more than the spread?", "ReTTA", "DeYO"),
    answer("Does TCC alone improve DeYO?", "DeYO + TCC", "DeYO"),
    answer("Does SSM add to that?", "ReTTA", "DeYO + TCC"),
    answer("Does SFEA help on top of DeYO?", "DeYO + SFEA", "DeYO"),
    f"- **Which should a person use?** On a mild stream, {advice('Mild')}. "
    f"Under label shift, {advice('Label shift')}.",
]
report.Prose("\n".join(answers))

# %% [markdown]
# If AEA wins untuned and not tuned, its gain here is a longer step. That is still worth having
# where there is nothing to tune on, and the first figure shows how much each method loses at a
# wrong rate.
#
# ROID and CMF also weigh each prediction by its batch's mean prediction. When a batch holds one
# class, that helps without any learning: their curves start above the others', at the lowest rate.
#
# The intervals cover the order of the images. They do not cover another checkpoint, or another
# choice of the held-out corruptions.

# %% tags=["remove-input"]
report.remake(lab)
