"""Captions written from the records, with every departure from the paper's setting."""

from collections.abc import Iterable
from dataclasses import fields

from tta.data.datasets import DATASETS
from tta.models.recipes import MODELS, Pretrained, Recipe
from tta.report.frames import Rows
from tta.runs.record import Record
from tta.runs.scales import BENCHMARKS, Benchmark

# How a recipe's fields read in a caption. The others are named as they are.
_RECIPE_WORDS = {
    "blocks": "blocks per stage",
    "lr": "peak learning rate",
    "restart_epoch": "a second cycle from epoch",
    "restart_lr": "its peak learning rate",
    "rotations": "rotated copies per image",
    "shards": "BatchNorm groups per batch",
}


def caption(rows: Rows, benchmark: str | None = None) -> str:
    """What the records measured; and how that departs from `benchmark` at the `paper` scale."""
    records = [record for group in rows.values() for record in group]
    run, dataset = records[0].run, DATASETS[records[0].run.shift.dataset]
    origin = "regenerated" if run.shift.origin == "regenerated" else "the released"
    models = _listed(_model(record) for record in records)
    hardware = _listed(f"{r.provenance.precision} on {r.provenance.device}" for r in records)
    sentences = [
        f"{dataset.title[0].upper()}{dataset.title[1:]} under {origin} corruptions "
        f"at severity {run.shift.severity}.",
        f"{models}.",
        f"Each stream is one shuffled pass over {run.stream.images:,} images in batches of "
        f"{run.stream.batch_size}, from a fresh model, under the "
        f"{_listed(r.run.method.protocol for r in records)} protocol.",
        *_own_options(rows),
        f"Seeds: {_seeds(rows)}; a seed sets the order and the method's draws, "
        "not the model or the corruption.",
        f"Computed in {hardware}.",
    ]
    if run.shift.dataset == "digits":
        sentences.insert(0, "Smoke scale: a test of the code, not a reproduction.")
    elif benchmark and (departures := _departures(records, BENCHMARKS[benchmark]["paper"])):
        sentences.append(f"Departures from the paper: {'; '.join(departures)}.")
    return " ".join(sentences)


def _listed(items: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(items))


def _own_options(rows: Rows) -> list[str]:
    return [
        f"{label} sets {', '.join(f'{name} = {value}' for name, value in options.items())}."
        for label, records in rows.items()
        if (options := records[0].run.own_options)
    ]


def _seeds(rows: Rows) -> str:
    seeds = {label: sorted({r.run.seed for r in records}) for label, records in rows.items()}
    texts = {label: f"{', '.join(map(str, s))} (n = {len(s)})" for label, s in seeds.items()}
    if len(set(texts.values())) == 1:
        return next(iter(texts.values()))
    return "; ".join(f"{label} {text}" for label, text in texts.items())


def _model(record: Record) -> str:
    source = record.run.model.source
    if isinstance(source, Pretrained):
        return f"{source.architecture} ({source.timm_name})"
    return (
        f"{source.architecture} with a rotation head, trained here for {source.epochs} epochs "
        f"({record.provenance.clean_error:.2f} % clean error)"
    )


def _departures(records: list[Record], paper: Benchmark) -> list[str]:
    run = records[0].run
    pairs: dict[str, tuple[object, object]] = {
        "data": (DATASETS[run.shift.dataset].title, DATASETS[paper.dataset].title),
        "corrupted images": (run.shift.origin, paper.origin),
        "corruptions": (len({r.run.shift.corruption for r in records}), len(paper.corruptions)),
        "severity": (run.shift.severity, paper.severity),
        "images per stream": (run.stream.images, paper.images),
        "batch size": (run.stream.batch_size, paper.batch_size),
        "seeds": (len({r.run.seed for r in records}), len(paper.seeds)),
        "protocol": (_listed(r.run.method.protocol for r in records), paper.protocol),
        "precision": (_listed(r.provenance.precision for r in records), "float32"),
    }
    ours, theirs = run.model.source, MODELS[paper.model]
    found = _differences(pairs)
    if isinstance(ours, Recipe) and isinstance(theirs, Recipe):
        names = [field.name for field in fields(Recipe)]
        training = _differences(
            {_RECIPE_WORDS.get(n, n): (getattr(ours, n), getattr(theirs, n)) for n in names}
        )
        found += [f"in training, {', '.join(training)}"] if training else []
        found.append("our own checkpoint, taken at the last epoch and not chosen by test accuracy")
    elif ours != theirs:
        found += _differences({"model": (ours.architecture, theirs.architecture)})
    return found


def _differences(pairs: dict[str, tuple[object, object]]) -> list[str]:
    def plain(value: object) -> str:
        if value is None:
            return "none"
        return f"{value:g}" if isinstance(value, float) else str(value)

    texts = (
        f"{name} {plain(ours)} (paper: {plain(theirs)})"
        for name, (ours, theirs) in pairs.items()
        if ours != theirs
    )
    return [text.replace("_", " ") for text in texts]
