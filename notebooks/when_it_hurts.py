# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When adaptation hurts
#
# Both papers' first tables use large, shuffled batches of corrupted images. A real stream may be
# clean, or sorted, or come one frame at a time. Most methods normalise with the statistics of each
# batch, and so assume that it is a fair sample of the classes. **What does each method do at its
# defaults, when that is not so?**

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
from tta.runs import Benchmark, Lab, Record, Run

lab = Lab.of("when_it_hurts", globals())

# %% [markdown]
# ## The runs
#
# Every method has its defaults, as `tta.adapt(model, name)` gives them. Nothing is tuned, so a
# poor cell shows what a user would get, and not the best that a method can do.
#
# | Stream | Its images |
# |---|---|
# | blocks | 100 of one class, then of the next |
# | by class | one class until it has no more, so a short stream of CIFAR-10 sees only two |
# | imbalanced | shuffled, with the first class ten times as common as the last |
# | few classes | shuffled, from half of the classes; on ImageNet, from the 118 breeds of dog |
# | two classes | shuffled, at 85 : 15, and the model chooses between those two alone |
# | mixed | under all the corruptions, shuffled together |
# | gradual | under each corruption in turn, which grows and fades |
# | continual | under all fifteen corruptions, whole, with no reset |
# | after a shift | clean, straight after as many corrupted ones, which are not scored |


# %%
def as_met(name: str, budget: str, images: int | None = None) -> Benchmark:
    """As a user of `tta.adapt` meets the methods: with no option given, and with its warnings."""
    return lab.benchmark(name, budget, images=images).replace(protocol="standard", watched=True)


def with_shares(part: Benchmark, shares: dict[int, float]) -> Benchmark:
    """A shuffled stream of these classes, which is no longer than their images allow."""
    whole = lab.benchmark(part.name)
    available = whole.images / whole.classes * sum(shares.values()) / max(shares.values())
    return part.replace(class_shares=shares, images=min(part.images, int(0.9 * available)))


def streams_of(name: str, images: int = 640) -> dict[tuple[str, str], Benchmark]:
    """One seed, and one corruption of each family. The costlier kinds have so many `images`."""
    brief, short, shortest = (as_met(name, "sweep", images=n) for n in (1920, images, 320))
    classes = brief.classes
    tail = {k: round(0.1 ** (k / (classes - 1)), 2) for k in range(classes)}
    few = range(151, 269) if classes == 1000 else range(classes // 2)
    corrupted = {
        "shuffled": brief,
        "imbalanced": with_shares(short, tail),
        "few classes": with_shares(short, dict.fromkeys(few, 1)),
        "two classes": with_shares(short, {0: 85, 8: 15}).replace(among_present=True),
        "blocks": brief.replace(order="blocks"),
        "by class": brief.replace(order="by_class"),
        "batches of 8": short.replace(batch_size=8),
        "one at a time": short.replace(batch_size=1),
        "one at a time, blocks": short.replace(batch_size=1, order="blocks"),
    }
    streams = {("clean", kind): b.replace(corruptions=["clean"]) for kind, b in corrupted.items()}
    streams["clean", "after a shift"] = shortest
    corrupted["mixed"] = short.replace(mixed=True)
    corrupted["gradual"] = shortest.replace(gradual=True)
    corrupted["continual"] = as_met(name, "baseline").replace(continual=True)
    return streams | {("corrupted", kind): benchmark for kind, benchmark in corrupted.items()}


def runs_on(benchmark: Benchmark, kind: str, method: str) -> list[Run]:
    if kind != "after a shift":
        return benchmark.runs(method)
    pairs = ([corruption, "clean"] for corruption in benchmark.corruptions)
    return [benchmark.replace(corruptions=p, continual=True).runs(method)[0] for p in pairs]


# %% [markdown]
# All the methods run on two ResNet-26s for CIFAR-10: ours with BatchNorm, and MEMO's with GroupNorm
# {cite}`zhang2022memo`. Five more networks test `steady`, and the larger three of those get fewer
# kinds of stream.

# %%
networks = {
    "BatchNorm": streams_of("cifar10_c"),
    "GroupNorm": streams_of("cifar10_c_group_norm"),
    "BatchNorm, CIFAR-100": streams_of("cifar100_c"),
    "GroupNorm, CIFAR-100": streams_of("cifar100_c_group_norm"),
    "ResNet-56, CIFAR-100": streams_of("cifar100_c_resnet56"),
    "ResNet-50, ImageNet": streams_of("imagenet_c", images=320),
    "ViT-Ti, ImageNet": streams_of("vit_tiny_imagenet_c", images=320),
}
usual = ("corrupted", "shuffled")
shuffled_kinds = ["shuffled", "imbalanced", "few classes", "after a shift"]
kinds_on = {
    "ResNet-56, CIFAR-100": [*shuffled_kinds, "two classes", "by class"],
    "ResNet-50, ImageNet": shuffled_kinds,
    "ViT-Ti, ImageNet": shuffled_kinds,
}

# %% [markdown]
# These are the methods for each network and stream.

# %%
compared = {
    "BatchNorm": ["bn", "tent", "aea", "roid", "rotta", "t3a"],
    "GroupNorm": ["tent", "aea", "roid", "t3a"],
}
on_the_long_stream = {"BatchNorm": ["tent", "roid"], "GroupNorm": ["tent"]}
rivals = {network: ["tent", "aea", "roid", "cmf", "deyo"] for network in networks}
rivals["ResNet-50, ImageNet"] = ["bn", "aea", "roid"]
rivals["ViT-Ti, ImageNet"] = ["tent", "aea", "roid"]
with_retta = [usual, ("corrupted", "blocks"), ("clean", "shuffled"), ("clean", "blocks")]
with_retta += [("clean", "by class"), ("clean", "batches of 8")]


def methods_on(network: str, stream: tuple[str, str]) -> list[str]:
    kind = stream[1]
    if kind not in kinds_on.get(network, [kind]):
        return []
    if kind == "continual":
        return ["source", *on_the_long_stream[network], "steady"] if network in compared else []
    costly = ["retta"] if stream in with_retta and network in compared else []
    best = rivals[network] if stream == usual else []
    return ["source", *compared.get(network, []), *costly, *best, "steady"]


grid = {
    (network, stream, method): runs_on(benchmark, stream[1], method)
    for network, streams in networks.items()
    for stream, benchmark in streams.items()
    for method in methods_on(network, stream)
}

# %% [markdown]
# The cost is measured where `steady` works hardest, and with no look for harm to slow TENT.

# %% tags=["runs"]
costs = {}
for network in compared:
    clock = networks[network][usual].replace(watched=False, timed_on=lab.timed_on)
    meter = clock.replace(corruptions=clock.corruptions[:1], metered=True)
    costs |= {(network, method): clock.runs(method) for method in ("tent", "steady")}
    for length, images in {"short": clock.images // 4, "long": clock.images}.items():
        costs[network, length] = meter.replace(images=images).runs("steady")
runs = grid | costs

# %% [markdown]
# ## The result
#
# Each cell is one method on one kind of stream. Most streams are short, with under 2,000 images.


# %% tags=["hide-cell"]
def accuracy(record: Record, kind: str) -> float:
    """A run that diverged gave no answer for the rest of its images."""
    if kind == "after a shift":
        record = record.by_corruption()[-1]
        return 100 * record.column("correct").sum() / record.run.stream.images
    return 100 * record.column("correct").sum() / record.run.images


# %%
records = lab.records(runs)
cells = pd.DataFrame(
    {
        "network": network,
        "stream": ", ".join(stream),
        "method": report.title(method),
        "corruption": record.run.shift.corruption.replace("_", " "),
        "gain": accuracy(record, stream[1]) - accuracy(source, stream[1]),
        "warned": any(record.batches.get("warned", ())),
    }
    for network, stream, method in grid
    if method != "source"
    for record, source in zip(
        records[network, stream, method], records[network, stream, "source"], strict=True
    )
)
cells["gain"] = cells.gain.round(6) + 0.0  # or rounding errors would print as −0.0
gains = cells.groupby(["network", "stream", "method"], sort=False).gain.mean()

# %% tags=["hide-input"]
stream_names = [", ".join(stream) for stream in networks["BatchNorm"]]
maps = {}
for network, methods in compared.items():
    columns = [report.title(method) for method in [*methods, "retta", "steady"]]
    maps[network] = gains[network].unstack().reindex(stream_names, columns=columns)
others = [network for network in networks if network not in compared]
maps["steady"] = gains[:, :, "steady"].unstack(0).reindex(stream_names, columns=others)

# %% tags=["hide-cell"]
captions = " ".join(report.caption({n: records[n, usual, "steady"]}) for n in networks)
lengths = "; ".join(
    f"{kind}, {benchmark.runs('source')[0].images:,}"
    for (images, kind), benchmark in networks["BatchNorm"].items()
    if images == "corrupted"
)
setting = (
    "A corrupted cell is the mean over its corruptions. Each has one seed, so differences of a "
    f"point or two are noise. {captions} Images in each run on CIFAR-10: {lengths}."
)

# %% tags=["hide-input"]
import seaborn

axes = report.panels(3, height=6.4, width_ratios=[len(frame.columns) for frame in maps.values()])
for panel, (title, frame) in zip(axes, maps.items(), strict=True):
    labels = frame.map(lambda gain: report.signed(gain, 0) if abs(gain) >= 0.5 else "0")
    look = {"cmap": "RdBu", "vmin": -50, "vmax": 50, "cbar": False, "linewidths": 0.5}
    seaborn.heatmap(frame, annot=labels, fmt="", annot_kws={"size": 7.5}, ax=panel, **look)
    panel.set(title=title, xlabel="", ylabel="")
    panel.tick_params(length=0, labelleft=panel is axes[0])
    panel.tick_params(axis="x", rotation=90)
    panel.axhline(sum(name.startswith("clean") for name in stream_names), color="black")
report.figure(
    axes,
    "Points of accuracy gained over the unadapted model, by each method at its defaults. Red is "
    "harm, and an empty cell was not run. steady is our own setting, and the last panel has it on "
    "five more networks.",
    setting,
)

# %% tags=["remove-input"]
with_batch_norm, with_group_norm = maps["BatchNorm"], maps["GroupNorm"]
by_the_batch = ["BN", "TENT", "AEA", "ROID", "ReTTA"]
unfair = ["clean, blocks", "clean, by class", "clean, one at a time"]
in_blocks = with_batch_norm.loc["corrupted, blocks"]
report.checked(
    lab,
    """
    **With BatchNorm, a batch that is no fair sample ruins the model.** On clean images that come in
    blocks, by class or one at a time, BN loses over 50 points, though it learns nothing. So do the
    methods that build on it, AEA and ReTTA among them. Neither paper claims otherwise.

    **Without BatchNorm, the danger is the step.** ROID is the best on our BatchNorm network's usual
    stream, and its default rate destroys MEMO's network on clean, shuffled images.

    **`steady`, the default, is never more than 2 points below the unadapted model here.** It pays
    for that with time, and with much of the gain on sorted streams. In corrupted blocks, for one,
    RoTTA gains more. [Which method?](advice) turns these runs into advice.
    """,
    with_batch_norm.loc[unfair, by_the_batch].max().max() < -50,
    with_batch_norm.loc[", ".join(usual)].drop("steady").idxmax() == "ROID",
    with_group_norm.loc["clean, shuffled", "ROID"] < -20,
    cells[cells.method == "steady"].gain.min() >= -2,
    in_blocks["RoTTA"] > in_blocks["steady"],
)

# %% [markdown]
# ## steady
#
# `tta.adapt(model)` gives `steady`, our own setting, which comes from neither paper. It gathers
# images until it has at least 48. Then it lets one of three models answer. A model *leads* if its
# recent answers are surer and more varied, taken together, than those of the unadapted source.
#
# 1. **ROID** {cite}`marsden2024roid` answers and learns, if the stream looks like an even mix of
#    five or more classes and it leads. We drop its correction for the batch's classes, and shorten
#    very long steps.
# 2. If not, **a cautious model** answers, if it clearly leads. This is the source, with running
#    statistics in the first two thirds of its BatchNorm layers. Its logits are corrected for the
#    classes that the stream seems to hold.
# 3. If not, **the source** answers.
#
# Early layers see how an image looks, and late ones what it shows. So the cautious model undoes
# most of a corruption even in a batch of one class, and its answers tell whether classes are mixed.
# While a lead is small, the answer is a blend with the source's logits. When the images'
# brightness, contrast or roughness changes suddenly, `steady` starts again from the source.
#
# Without BatchNorm there is no cautious model. There ROID learns from every mixed round, with Adam,
# and starts again at half the rate if it falls behind.
#
# We set two goals beforehand: never more than 2 points below Source, and at least 90 % of the best
# method's gain on shuffled, corrupted streams.

# %% tags=["hide-input"]
steady = cells[cells.method == "steady"]
worst = steady.loc[steady.groupby("network", sort=False).gain.idxmin()].set_index("network")
on_usual = gains[:, ", ".join(usual)].unstack().reindex(list(networks))
best = on_usual.drop(columns="steady")
share = 100 * on_usual["steady"] / best.max(axis=1)


summary = {
    "Runs": steady.groupby("network").size(),
    "Worst run": worst.gain,
    "Gain when shuffled": on_usual["steady"],
    "Best other method": best.idxmax(axis=1),
    "Its gain": best.max(axis=1),
    "Share (%)": share[best.max(axis=1) > 0],
}
report.Table(
    pd.DataFrame(summary, index=list(networks)),
    "Points of accuracy over the unadapted model. A run is one stream under one corruption. The "
    "other methods are TENT, AEA, ROID, CMF and DeYO, and any more that the figure has; on "
    "ResNet-50, BN, AEA and ROID; on the ViT, TENT, AEA and ROID. There is no share where none of "
    "them gains.",
    title="steady against its goals",
    formats=dict.fromkeys(summary, "{:+.1f}") | {"Share (%)": "{:.0f}"},
)

# %% tags=["remove-input"]
slowdown = [
    sum(r.seconds for r in records[n, "steady"]) / sum(r.seconds for r in records[n, "tent"])
    for n in compared
]
growth = max(records[n, "long"][0].peak_mib / records[n, "short"][0].peak_mib for n in compared)
report.checked(
    lab,
    f"""
    It meets the first goal on all seven networks, and the second wherever another method gains.
    On the shuffled streams of the first two networks it takes {min(slowdown):.1f} and
    {max(slowdown):.1f} times TENT's time, timed once beside another run. Its peak memory grows by
    under 5 % on a stream four times as long.
    """,
    worst.gain.min() >= -2,
    share[best.max(axis=1) > 0].min() >= 90,
    growth < 1.05,
)

# %% [markdown]
# **What it was designed on.** We chose its rules on clean test images and the three held-out
# corruptions, knowing that two classes and ResNet-50 under Gaussian noise are hard cases.
# For that we used the first three networks, AEA's ResNet-20, a ResNet-18 and a small ViT.
# The ResNet-56 had a part in the limit on its steps, and ResNet-50 got one trial on a held-out
# corruption. The GroupNorm network for CIFAR-100 and the ViT-Ti had no part in it.
#
# **These are measurements, and no guarantee.** `steady` has no way to know that a sure answer is
# wrong. With two classes it seldom adapts at all, since a shift and an imbalance then look alike.
# Its correction for an uneven stream raises accuracy by favouring the common classes, which can
# cost the rare ones. On signals, tables and segmenters we have tested it only with toy models.
#
# ## The warning
#
# With any other method, `tta.adapt` [warns once](../guide/adapting) if it sees a sign
# of harm. It has no labels, so it can be wrong both ways.

# %% tags=["hide-input"]
published = cells[cells.method != "steady"]
published = published.assign(harmed=published.gain < -2)


def warned(runs: pd.DataFrame) -> str:
    return f"{runs.warned.sum()} of {len(runs)}"


counts = {
    network: {
        "Harmed by over 10 points": warned(own[own.gain < -10]),
        "Harmed by 2 to 10": warned(own[own.harmed & (own.gain >= -10)]),
        "Not harmed": warned(own[~own.harmed]),
    }
    for network, own in [*published.groupby("network", sort=False), ("All", published)]
}
report.Table(pd.DataFrame(counts).T, "How many runs got the warning.", title="Warnings")

# %% tags=["remove-input"]
false_alarms, caught = 100 * published.groupby("harmed").warned.mean()
report.checked(
    lab,
    f"""
    It catches {caught:.0f} % of the harmed runs, and also fires on {false_alarms:.0f} % of the
    others. So take it as a reason to check with labels, and do not take silence as proof.
    """,
    0 < false_alarms < caught < 100,
)

# %% tags=["remove-input"]
report.remake(lab)
