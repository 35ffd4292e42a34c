"""Captions written from the records, with every departure from the paper's setting."""

from collections.abc import Iterable, Sequence
from dataclasses import fields

from tta.data.datasets import DATASETS
from tta.models.recipes import MODELS, Pretrained, Recipe
from tta.report.frames import Rows
from tta.runs.benchmark import Benchmark
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.scales import BENCHMARKS, BUDGETS

# How a recipe's fields read in a caption. The others are named as they are.
_RECIPE_WORDS = {
    "blocks": "blocks per stage",
    "lr": "peak learning rate",
    "restart_epoch": "a second cycle from epoch",
    "restart_lr": "its peak learning rate",
    "rotations": "rotated copies per image",
    "shards": "BatchNorm groups per batch",
}
_ORDER_WORDS = {
    "shuffled": "shuffled pass",
    "stored": "pass in stored order",
    "by_class": "pass, a class at a time,",
    "sampled_by_class": "draw with replacement, a class at a time,",
}


def caption(rows: Rows, benchmark: str | None = None, budget: str | None = None) -> str:
    """What the records measured; and how that departs from `benchmark` at the `paper` scale.

    Name the `budget` where the paper, too, uses only a part of the benchmark.
    """
    records = [record for group in rows.values() for record in group]
    run = records[0].run
    models = _listed(_model(record) for record in records)
    hardware = _listed(f"{r.provenance.precision} on {r.provenance.device}" for r in records)
    data = _data(records)
    drawn = "the order and " * (run.stream.order != "stored")
    sentences = [
        f"{data[0].upper()}{data[1:]} at severity {run.shift.severity}.",
        f"{models}.",
        f"{_streams(records)}, under the {_protocols(rows)}.",
        *["The model may have been trained on these images."]
        * (run.shift.dataset == "imagenet_sample"),
        *_offline(records),
        *_probes(records),
        *_own_options(rows),
        f"Seeds: {_seeds(rows)}; a seed sets {drawn}the method's draws, "
        "not the model or the corruption.",
        f"Computed in {hardware}.",
    ]
    if run.shift.dataset == "digits":
        sentences.insert(0, "Smoke scale: a test of the code, not a reproduction.")
    elif benchmark:
        paper = BENCHMARKS[benchmark]["paper"].replace(**BUDGETS["paper"].get(budget or "", {}))
        if departures := _departures(records, paper):
            sentences.append(f"Departures from the paper: {'; '.join(departures)}.")
    return " ".join(sentences)


def stand_in(records: Sequence[Record]) -> str:
    """In one line, what was used in place of the paper's data and model."""
    runs = [record.run for record in records]
    adapted, probed = (
        [r.stream.images for r in _online(records)],
        [r.probe for r in runs if r.probe],
    )
    lengths = _lengths(adapted or [probe.images for probe in probed] or [runs[0].stream.images])
    source = records[0].run.model.source
    model = f"our {source.architecture}" if isinstance(source, Recipe) else source.architecture
    order = " under label shift" * runs[0].stream.label_shift
    return f"{_data(records)}, {lengths} images each{order}, with {model}"


def _data(records: Sequence[Record]) -> str:
    shift, names = records[0].run.shift, _corruptions(records)
    origin = "regenerated" if shift.origin == "regenerated" else "the released"
    which = f"corruptions ({len(names)})" if len(names) > 4 else _listed(names).replace("_", " ")
    return f"{DATASETS[shift.dataset].title} under {origin} {which}"


def _corruptions(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record.run.corruptions))


def _lengths(images: Iterable[int]) -> str:
    least, *_, most = sorted([*images] * 2)
    return f"{most:,}" if least == most else f"{least:,} to {most:,}"


def _online(records: Sequence[Record]) -> list[Run]:
    """Not those that are only probed before their first batch, or that train offline."""
    runs = (record.run for record in records if "epochs" not in record.run.method.options)
    return [run for run in runs if not run.probe or any(run.probe.after)]


def _offline(records: list[Record]) -> list[str]:
    options = [r.run.method.options for r in records if "epochs" in r.run.method.options]
    text = "Offline SHOT trains for {epochs} epochs in batches of {batch_size}."
    return [text.format(**options[0])] if options else []


def _streams(records: list[Record]) -> str:
    if not (runs := _online(records)):
        return "No online steps"
    stream = runs[0].stream
    order = _ORDER_WORDS[stream.order]
    start = (
        "one corruption after another with no reset" if runs[0].sequence else "from a fresh model"
    )
    return (
        f"Each stream is one {order} over {_lengths(run.stream.images for run in runs)} images in "
        f"batches of {stream.batch_size}, {start}"
    )


def _protocols(rows: Rows) -> str:
    first, *others = _grouped(
        {label: r[0].run.method.protocol for label, r in rows.items()}
    ).items()
    return f"{first[0]} protocol" + "".join(f" ({name} for {_listed(of)})" for name, of in others)


def _probes(records: list[Record]) -> list[str]:
    sizes = [record.run.probe.images for record in records if record.run.probe]
    return [f"Probes use the test set's first {_lengths(sizes)} images."] if sizes else []


def _grouped(texts: dict[str, str]) -> dict[str, list[str]]:
    """The labels that have each text, the commonest text first."""
    groups = {text: [label for label in texts if texts[label] == text] for text in texts.values()}
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _listed(items: Iterable[str]) -> str:
    *most, last = dict.fromkeys(items)
    return f"{', '.join(most)} and {last}" if most else last


def _own_options(rows: Rows) -> list[str]:
    own = {label: options for label, r in rows.items() if (options := r[0].run.own_options)}
    if len(own) > 6:  # a sweep
        names = dict.fromkeys(name for options in own.values() for name in options)
        varied = (f"{n} = {_listed(_rounded(o[n]) for o in own.values() if n in o)}" for n in names)
        return [f"Besides the defaults: {'; '.join(varied)}."]
    return [
        f"{label} sets {', '.join(f'{n} = {_rounded(value)}' for n, value in options.items())}."
        for label, options in own.items()
    ]


def _rounded(value: object) -> str:
    if value is None:
        return "none"
    return f"{float(f'{value:.4g}'):g}" if isinstance(value, float) else str(value)


def _seeds(rows: Rows) -> str:
    seeds = {label: sorted({r.run.seed for r in records}) for label, records in rows.items()}
    texts = {label: f"{', '.join(map(str, s))} (n = {len(s)})" for label, s in seeds.items()}
    (usual, _), *others = _grouped(texts).items()
    return usual + "".join(f", but {text} for {_listed(labels)}" for text, labels in others)


def _model(record: Record) -> str:
    source = record.run.model.source
    if isinstance(source, Pretrained):
        odd = source.statistics_of
        fed = f", fed {DATASETS[odd].title}'s mean and deviation, not its own" if odd else ""
        return f"{source.architecture} ({source.timm_name}{fed})"
    head = " with a rotation head" * bool(source.rotations)
    return (
        f"{source.architecture}{head}, trained here for {source.epochs} epochs "
        f"({record.provenance.clean_error:.2f} % clean error)"
    )


def _departures(records: list[Record], paper: Benchmark) -> list[str]:
    run = records[0].run
    pairs: dict[str, tuple[object, object]] = {
        "data": (DATASETS[run.shift.dataset].title, DATASETS[paper.dataset].title),
        "corrupted images": (run.shift.origin, paper.origin),
        "corruptions": (len(_corruptions(records)), len(paper.corruptions)),
        "severity": (run.shift.severity, paper.severity),
        "images per stream": (max(r.run.stream.images for r in records), paper.images),
        "batch size": (run.stream.batch_size, paper.batch_size),
        "order": (run.stream.order, paper.order),
        "seeds": (len({r.run.seed for r in records}), len(paper.seeds)),
        "protocol": (run.method.protocol, paper.protocol),
        "precision": (_listed(r.provenance.precision for r in records), "float32"),
    }
    if all(r.run.probe for r in records):  # such a stream stops at its last probe
        del pairs["images per stream"]
    if paper.stands_in_for:
        pairs["model"] = run.model.source.architecture, paper.stands_in_for
    ours, theirs = run.model.source, MODELS[paper.model]
    found = _differences(pairs)
    if isinstance(ours, Recipe) and isinstance(theirs, Recipe):
        names = [field.name for field in fields(Recipe)]
        training = _differences(
            {_RECIPE_WORDS.get(n, n): (getattr(ours, n), getattr(theirs, n)) for n in names}
        )
        if training and not paper.stands_in_for:
            found.append(f"in training, {', '.join(training)}")
        found.append("our own checkpoint, taken at the last epoch and not chosen by test accuracy")
    elif ours != theirs:
        found += _differences({"model": (ours.architecture, theirs.architecture)})
    return found


def _differences(pairs: dict[str, tuple[object, object]]) -> list[str]:
    texts = (
        f"{name} {_rounded(ours)} (paper: {_rounded(theirs)})"
        for name, (ours, theirs) in pairs.items()
        if ours != theirs
    )
    return [text.replace("_", " ") for text in texts]
