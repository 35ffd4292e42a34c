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
import numpy as np
import pandas as pd

from tta import report
from tta.runs import HELD_OUT, Lab, Tuning

lab = Lab.of("head_to_head", globals())

# %% [markdown]
# ## The rules
#
# All contenders get the same model, images, order and optimiser, and differ in nothing but the
# method and its rate. Beside the two papers' methods are their baselines, and two later ones, ROID
# {cite}`marsden2024roid` and CMF {cite}`lee2024cmf`. "DeYO + TCC" is ReTTA without its score
# matching, and "DeYO + SFEA" lends DeYO AEA's energy term. ReTTA is costly to tune, so it and
# "DeYO + TCC" play only on the mild stream.
#
# The mild stream uses our BatchNorm network, on CIFAR-100-C. Label shift defeats batch statistics
# whatever the loss, so it uses the GroupNorm network of [ReTTA's Table
# 2](retta_table_02_label_shift), on CIFAR-10-C.

# %%
streams = {
    "Mild": lab.benchmark("mild", "match"),
    "Label shift": lab.benchmark("label_shift_gn_cifar10", "match"),
}
methods = ["tent", "eata", "sar", "deyo", "roid", "cmf", "aea", "retta"]
SGD = {"optimizer": "sgd"}
contenders = {report.title(name): (name, SGD) for name in methods} | {
    "DeYO + TCC": ("retta", SGD | {"ssm_weight": 0}),
    "DeYO + SFEA": ("deyo", SGD | {"sfea_weight": 1.0}),
}
playing = {
    "Mild": contenders,
    "Label shift": {label: each for label, each in contenders.items() if each[0] != "retta"},
}


# %% [markdown]
# Rates are chosen on corruptions that no table tests, with one seed and streams of the test's
# length. Everyone gets the same grid. It starts with five rates, and grows at either end for as
# long as someone's best lies there. `lab.tune` does the same for one method.
#
# The mild stream is tuned on speckle noise, and label shift on all three corruptions that are held
# out.

# %%
FIRST_GRID = {"Mild": (3e-4, 0.03), "Label shift": (1e-5, 1e-3)}
TUNED_ON = {"Mild": HELD_OUT[:1], "Label shift": HELD_OUT}


def tuned(stream: str, finish: bool) -> Tuning:
    held_out = streams[stream].replace(corruptions=TUNED_ON[stream])
    return lab.tuning(held_out, playing[stream], FIRST_GRID[stream], finish)


# %% [markdown]
# Then comes the test. It adds Source, and TENT and AEA at the rate of ReTTA's [Table
# 1](retta_table_01_mild) or [2](retta_table_02_label_shift) here. A few batches are
# also run for the clock alone.


# %% tags=["runs"]
def test(stream: str, tuning: Tuning) -> dict:
    benchmark = streams[stream]
    return {
        "Source": benchmark.runs("source"),
        **tuning.runs_on(benchmark),
        **{f"{report.title(m)}, untuned": benchmark.runs(m, **SGD) for m in ("tent", "aea")},
    }


def timing(stream: str, tuning: Tuning) -> dict:
    benchmark = streams[stream]
    clock = benchmark.replace(
        corruptions=benchmark.corruptions[:1],
        seeds=benchmark.seeds[:1],
        images=min(benchmark.images, 10 * benchmark.batch_size),
        timed_on=lab.timed_on,
    )
    return tuning.runs_on(clock)


runs = {}
for stream in streams:
    known = tuned(stream, finish=False)
    stages = [known.runs]
    if known.best:
        stages += [test(stream, known), timing(stream, known)]
    runs |= {
        (stream, k, key): group for k, stage in enumerate(stages) for key, group in stage.items()
    }

# %% [markdown]
# ## The rates

# %% tags=["hide-input"]
tunings = {stream: tuned(stream, finish=True) for stream in streams}
tried = {stream: lab.records(tunings[stream].runs) for stream in streams}
best = {stream: tunings[stream].best for stream in streams}


def by_rate(stream: str) -> report.Figure:
    frame = report.by_rate(tried[stream])
    axes = report.panels(4, rows=3, height=1.6, sharex=True, sharey=True)
    axes[0, 0].set_xscale("log")
    report.small_multiples(axes, frame, "Learning rate", "accuracy", marker="o")
    return report.figure(
        axes,
        f"{stream}: mean accuracy on the held-out corruptions, by learning rate. The pale lines "
        "are the other methods.",
        report.caption({f"{label} {lr}": row for (label, lr), row in tried[stream].items()}),
    )


by_rate("Mild")

# %% tags=["hide-input"]
by_rate("Label shift")

# %% tags=["hide-input"]
cells = pd.DataFrame({s: {c: f"{best[s][c]['lr']:g}" for c in playing[s]} for s in streams}).fillna(
    "–"
)
notes = "The rate with the best mean accuracy on the held-out corruptions."
report.Table(cells, notes, title="Each method's tuned learning rate")

# %% [markdown]
# ## The match
#
# First the mild stream, then label shift.

# %% tags=["hide-input"]
rows = {stream: lab.records(test(stream, tunings[stream])) for stream in streams}
report.accuracy_table(rows["Mild"], benchmark=streams["Mild"])

# %% tags=["hide-input"]
report.accuracy_table(rows["Label shift"], benchmark=streams["Label shift"])

# %% [markdown]
# Every row met the same images in the same order, so the differences are paired.

# %% tags=["hide-input"]
pairs = [("AEA, untuned", "TENT, untuned"), ("AEA", "TENT")]
pairs += [("ReTTA", rival) for rival in ("AEA", "DeYO", "DeYO + TCC")]
pairs += [("DeYO + TCC", "DeYO"), ("DeYO + SFEA", "DeYO")]
pairs += [(label, "TENT") for label in ("EATA", "SAR", "DeYO", "ROID", "CMF")]
lead = {
    s: {pair: report.margin(rows[s], *pair) for pair in pairs if pair[0] in rows[s]}
    for s in streams
}
cells = pd.DataFrame({s: {" over ".join(p): str(m) for p, m in lead[s].items()} for s in streams})
notes = "Points of accuracy, ± the 95 % interval. None is corrected for the number of comparisons."
report.Table(cells.fillna("–"), notes, title="Paired differences")

# %% [markdown]
# AEA's title promises a faster start. Here is its lead over TENT in each third of the mild stream.

# %% tags=["hide-input"]
rates = {"At one shared rate": pairs[0], "Each at its tuned rate": pairs[1]}
thirds = pd.DataFrame({how: report.thirds(rows["Mild"], *pair) for how, pair in rates.items()})
cells = thirds.map(report.Margin.text).rename(lambda name: f"{name.capitalize()} third").T
report.Table(
    cells,
    "AEA over TENT, in points of accuracy, ± the 95 % interval.",
    title="AEA's lead in each third of the stream",
)

# %% [markdown]
# ## The answers

# %% tags=["remove-input"]
mild_errors = report.mean_errors(rows["Mild"])["mean"]
rate = best["Mild"]["ROID"]["lr"]
report.checked(
    lab,
    f"""
    **Which method should you use?** This page has tuned rates and large batches.
    [At their defaults](when_it_hurts), or on other streams, the same methods can ruin a model.

    - For a stream that is unknown, clean, sorted, or in small batches: `steady`, at its default.

          tta predict MODEL FOLDER

    - For a shifted and shuffled stream in large batches, and a model with BatchNorm: ROID. Here its
      best rate was {rate:g}, and a rate that is too high does harm.

          tta predict MODEL FOLDER --method roid --lr {rate:g}

    - With a few hundred labels, let those choose.

          tta compare MODEL FOLDER --tune
    """,
    mild_errors.idxmin() == "ROID",
)

# %% tags=["hide-input"]
clocks = {stream: lab.records(timing(stream, tunings[stream])) for stream in streams}
steps = {s: report.by_batch(clocks[s]).groupby("row", sort=False).step.median() for s in streams}
cost = {s: seconds / seconds["TENT"] for s, seconds in steps.items()}
scores = {s: report.mean_errors(rows[s]).loc[list(playing[s])] for s in streams}
axes = report.panels(2, rows=2, height=2.5, width_ratios=[3, 2], sharey="row")
for (accuracy, time), stream in zip(axes, streams, strict=True):
    accuracy.axvline(0, color="grey", linewidth=0.8)
    for label in playing[stream]:
        over, hue = report.margin(rows[stream], label, "TENT"), report.colour(label)
        accuracy.errorbar(over.mean, label, xerr=over.half_width, fmt="o", color=hue)
        time.bar_label(time.barh(label, cost[stream][label], color=hue), fmt="%.1f", padding=2)
    accuracy.set(
        xlabel="Lead over TENT (points)", title=stream, ylim=(len(playing[stream]) - 0.4, -0.6)
    )
    time.set(xlabel="Time for a step (TENT = 1)", xmargin=0.15)
report.figure(
    axes,
    "Each method at its tuned rate: its lead over TENT with the 95 % interval, and the median time "
    "of its step.",
    "Each time is from ten steps, so small differences are noise. Times: "
    + " ".join(report.caption(clocks[stream]) for stream in streams),
)

# %% [markdown]
# These answers are written from the records, by [the book's rule](verdict_rule). The questions are
# our own, so they give no verdict on the papers.

# %% tags=["hide-input"]
WORDS = {"held": "yes", "reversed": "no", "not resolved by these runs": "not resolved"}


def outcome(stream: str, *pair: str) -> str:
    gate = report.Gate.of(rows[stream], pair[1], still="Source")
    claim = report.Claim(0, "", lead[stream][pair], gate=gate)
    answer = f"{WORDS.get(claim.verdict, claim.verdict)}, {claim.margin:points}"
    return f"{answer}. {claim.reason}".rstrip(". ")


def answer(question: str, *pair: str) -> str:
    lines = [
        f"- **{question}**",
        *(f"  - {s}: {outcome(s, *pair)}." for s in streams if pair in lead[s]),
    ]
    return "\n".join(lines)


def advice(stream: str) -> str:
    errors = scores[stream]["mean"].reindex([*map(report.title, methods)])
    top, *others = errors.dropna().sort_values().index
    level = [label for label in others if report.margin(rows[stream], top, label).sign == 0]
    found = f"{top} is the most accurate, at {cost[stream][top]:.1f} times TENT's time"
    return f"{found}; these runs cannot tell it from {', '.join(level)}" if level else found


answers = [
    answer("Does AEA beat TENT at the one rate that both are given?", *pairs[0]),
    answer("Does it once both rates are tuned?", "AEA", "TENT"),
    answer("Does ReTTA beat DeYO?", "ReTTA", "DeYO"),
    answer("Does TCC alone improve DeYO?", "DeYO + TCC", "DeYO"),
    answer("Does score matching add to that?", "ReTTA", "DeYO + TCC"),
    answer("Does SFEA help on top of DeYO?", "DeYO + SFEA", "DeYO"),
    "- **Which is the most accurate?**",
    *(f"  - {stream}: {advice(stream)}." for stream in streams),
]
report.Prose("\n".join(answers))

# %% tags=["remove-input"]
lowest = min(lr for _, lr in tried["Label shift"])
at_lowest = {
    label: report.amount(tried["Label shift"][label, lowest]).mean
    for label in playing["Label shift"]
}
report.checked(
    lab,
    """
    On the mild stream AEA wins at the shared rate, and after tuning these runs cannot tell it from
    TENT. So on streams of this length a longer step gives TENT about the same gain. On streams
    twice as long, [AEA draws ahead](aea_step_length).

    Under label shift it is the other way round. The shared rate is too high for AEA, which
    collapses on Gaussian noise. At its own rate, a tenth of TENT's, it is ahead of TENT. But TENT
    does not clearly beat Source there, and AEA's paper makes no claim about label shift.

    ROID and CMF also weigh each prediction by its batch's mean prediction. That suits a batch which
    holds one or two classes: even at the grid's lowest rate, they are the best two.
    """,
    lead["Mild"][pairs[0]].sign > 0,
    lead["Mild"]["AEA", "TENT"].sign == 0,
    lead["Label shift"][pairs[0]].sign < 0 < lead["Label shift"]["AEA", "TENT"].sign,
    report.margin(rows["Label shift"], "TENT", "Source").sign == 0,
    {r.run.shift.corruption for r in rows["Label shift"]["AEA, untuned"] if r.collapsed}
    == {"gaussian_noise"},
    np.isclose(10 * best["Label shift"]["AEA"]["lr"], best["Label shift"]["TENT"]["lr"]),
    set(sorted(at_lowest, key=at_lowest.get)[-2:]) == {"ROID", "CMF"},
)

# %% [markdown]
# The intervals cover the images and their order. They do not cover another checkpoint, or another
# choice of the held-out corruptions.

# %% tags=["remove-input"]
report.remake(lab)
