"""Captions written from the records, with every departure from the paper's setting."""

from collections.abc import Iterable, Mapping, Sequence

from tta.data.datasets import DATASETS
from tta.data.shifts import CLEAN
from tta.errors import require_known
from tta.models.recipes import OwnModel, Pretrained, Recipe, Source, WeightFile
from tta.report.departures import departures
from tta.report.frames import Rows
from tta.report.wording import listed, rounded
from tta.runs.benchmark import Benchmark
from tta.runs.record import Record
from tta.runs.run import Run
from tta.runs.scales import BENCHMARKS, BUDGETS

_ORDER_WORDS = {
    "shuffled": "shuffled pass",
    "stored": "pass in stored order",
    "by_class": "pass, a class at a time,",
    "sampled_by_class": "draw with replacement, a class at a time,",
    "blocks": "pass, in blocks of up to 100 images of a class,",
    "dirichlet": "pass, in a Dirichlet order with δ = {concentration},",
}


def caption(rows: Rows, benchmark: Benchmark | str | None = None, budget: str | None = None) -> str:
    """What the records measured; and how that departs from `benchmark` at the `paper` scale.

    A benchmark may also be given by its name and, if it has one, its `budget`.
    """
    if isinstance(benchmark, Benchmark):
        return caption(rows, benchmark.name, budget or benchmark.budget)
    return " ".join(_sentences(rows, benchmark, budget))


def caption_of_columns(columns: Mapping[str, Rows]) -> str:
    """What all the columns share is said once, and the rest after each one's name."""
    each = {name: _sentences(rows, None, None) for name, rows in columns.items()}
    shared = [s for s in next(iter(each.values())) if all(s in own for own in each.values())]
    rest = {name: [s for s in own if s not in shared] for name, own in each.items()}
    return " ".join([*shared, *(f"{name}: {' '.join(own)}" for name, own in rest.items() if own)])


def _sentences(rows: Rows, benchmark: str | None, budget: str | None) -> list[str]:
    records = [record for group in rows.values() for record in group]
    run = records[0].run
    models = _models(records)
    hardware = listed(f"{r.provenance.precision} on {r.provenance.device}" for r in records)
    data = _data(records) + _severity(records)
    sentences = [
        f"{data[0].upper()}{data[1:]}.",
        f"{models[0].upper()}{models[1:]}.",
        f"{_streams(records)}, under the {_protocols(rows)}.",
        *_cautions(run),
        *_offline(records),
        *_probes(records),
        *_own_options(rows),
        *_dropped_score_matching(rows),
        f"Seeds: {_seeds(rows)}; a seed sets {_set_by_seed(run)}, not the model or the corruption.",
        f"Computed in {hardware}.",
    ]
    if run.changed:
        sentences.insert(0, f"Not the book's setting: {run.changed}.")
    if run.shift.facts.toy:
        sentences.insert(0, "Smoke scale: a test of the code, not a reproduction.")
    elif benchmark:
        require_known("benchmark", benchmark, BENCHMARKS)
        paper = BENCHMARKS[benchmark]["paper"].replace(**BUDGETS["paper"].get(budget or "", {}))
        if found := departures(records, paper):
            sentences.append(f"Departures from the paper: {'; '.join(found)}.")
    return sentences


def _severity(records: list[Record]) -> str:
    if severities := records[0].run.severities:
        return f", each at severities {' '.join(map(str, severities))} in turn"
    severity = max(record.run.shift.severity for record in records)
    return f" at severity {severity}" if severity else ""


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
    order = " under label shift" if runs[0].stream.label_shift else ""
    return f"{_data(records)}, {lengths} images each{order}, with {model}"


def _data(records: Sequence[Record]) -> str:
    shifts = [record.run.shift for record in records]
    dataset = shifts[0].facts
    names = dict.fromkeys(name for record in records for name in record.run.corruptions)
    domains = [name for name in names if name in (*dataset.domains, CLEAN)]
    corruptions = [name for name in names if name not in domains]
    parts = [f"({listed(domains)})"] if domains else []
    if corruptions:
        regenerated = any(shift.origin == "regenerated" for shift in shifts)
        origin = "regenerated" if regenerated else "released"
        if len(corruptions) > 4:
            parts.append(f"under {len(corruptions)} {origin} corruptions")
        elif regenerated:
            parts.append(f"under regenerated {listed(corruptions)}")
        else:
            parts.append(f"under the released {listed(corruptions)}")
    text = ", and ".join(parts).replace("gaussian", "Gaussian").replace("jpeg", "JPEG")
    return f"{dataset.title} {text}".replace("_", " ")


def _cautions(run: Run) -> list[str]:
    source, facts = run.model.source, run.shift.facts
    lossless = (
        facts.released_as_jpeg and run.shift.origin == "regenerated" and not run.shift.as_jpeg
    )
    from_imagenet = isinstance(source, Pretrained) or (
        isinstance(source, Recipe) and source.fine_tuned
    )
    cautions = {
        f"These corruptions are draw {run.shift.draw} of their random numbers.": run.shift.draw,
        "Like the released files, the corrupted images are stored as JPEG.": run.shift.as_jpeg,
        "Unlike the released files, ours are not stored as JPEG, so contrast may be milder.": (
            lossless
        ),
        "As in TTAB, the corrupted images are enlarged to 256 px and cropped.": run.shift.resized,
        _class_shares(run): run.stream.class_shares,
        "The model chooses only among those classes.": run.among_present,
        facts.caution: facts.caution and from_imagenet,
    }
    return [text for text, applies in cautions.items() if applies]


def _class_shares(run: Run) -> str:
    shares = [share for _, share in run.stream.class_shares or ()] or [1]
    ratio = rounded(round(max(shares) / min(shares), 1))
    return f"It has {len(shares):,} classes, the commonest {ratio} times as common as the rarest."


def _lengths(images: Iterable[int]) -> str:
    lengths = list(images)
    least, most = min(lengths), max(lengths)
    return f"{most:,}" if least == most else f"{least:,} to {most:,}"


def _online(records: Sequence[Record]) -> list[Run]:
    """Not those that are only probed before their first batch, or that train offline."""
    runs = (record.run for record in records if not record.run.method.offline)
    return [run for run in runs if not run.probe or any(run.probe.after)]


def _offline(records: list[Record]) -> list[str]:
    options = [r.run.method.options for r in records if r.run.method.name == "shot_offline"]
    text = "Offline SHOT trains for {epochs} epochs in batches of {batch_size}."
    return [text.format(**options[0])] if options else []


def _streams(records: list[Record]) -> str:
    if not (runs := _online(records)):
        return "No online steps"
    stream = runs[0].stream
    order = _ORDER_WORDS[stream.order].format(concentration=stream.concentration)
    start = "from a fresh model"
    if runs[0].sequence:
        start = "one corruption after another with no reset"
    if runs[0].mixed:
        start = "with so many of each corruption mixed into one stream"
    return (
        f"Each stream is one {order} over {_lengths(run.stream.images for run in runs)} images in "
        f"batches of {stream.batch_size}, {start}"
    )


def _protocols(rows: Rows) -> str:
    first, *others = _grouped(
        {label: r[0].run.method.protocol for label, r in rows.items()}
    ).items()
    return f"{first[0]} protocol" + "".join(f" ({name} for {listed(of)})" for name, of in others)


def _probes(records: list[Record]) -> list[str]:
    sizes = [record.run.probe.images for record in records if record.run.probe]
    return [f"Probes use the test set's first {_lengths(sizes)} images."] if sizes else []


def _grouped(texts: dict[str, str]) -> dict[str, list[str]]:
    """The labels that have each text, the commonest text first."""
    groups = {text: [label for label in texts if texts[label] == text] for text in texts.values()}
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _own_options(rows: Rows) -> list[str]:
    own = {label: options for label, r in rows.items() if (options := r[0].run.own_options)}
    texts = {
        label: ", ".join(f"{name} = {rounded(value)}" for name, value in options.items())
        for label, options in own.items()
    }
    return [
        f"{listed(labels)} {'set' if labels[1:] else 'sets'} {text}."
        for text, labels in _grouped(texts).items()
    ]


def _dropped_score_matching(rows: Rows) -> list[str]:
    """A row named ReTTA may owe nothing to the term that the paper is about."""
    counts = []
    for label, records in rows.items():
        adjusted = [r for r in records if r.run.method.options.get("ssm_weight") is None]
        weights = [w for r in adjusted for w in r.batches.get("ssm_weight", []) if w is not None]
        if dropped := weights.count(0):
            counts.append(f"{dropped:,} of the {len(weights):,} steps of {label}")
    return [f"ReTTA's rule set λ₁ = 0 (no score matching) on {listed(counts)}."] if counts else []


def _set_by_seed(run: Run) -> str:
    if run.stream.order == "stored":
        return "the method's draws"
    if run.share_of_test_set < 1 or run.stream.order == "sampled_by_class":
        return "which images come, their order and the method's draws"
    return "the order and the method's draws"


def _seeds(rows: Rows) -> str:
    seeds = {label: sorted({r.run.seed for r in records}) for label, records in rows.items()}
    texts = {label: f"{', '.join(map(str, s))} (n = {len(s)})" for label, s in seeds.items()}
    (usual, _), *others = _grouped(texts).items()
    return usual + "".join(f", but {text} for {listed(labels)}" for text, labels in others)


def _models(records: Sequence[Record]) -> str:
    """Models that differ only in the domain that they learned from share one description."""
    errors: dict[str, list[str]] = {}
    for record in records:
        errors.setdefault(_model(record.run.model.source), []).extend(_clean_error(record))
    return listed(f"{model} ({listed(of)})" if of else model for model, of in errors.items())


def _clean_error(record: Record) -> list[str]:
    if not isinstance(recipe := record.run.model.source, Recipe):
        return []
    error = "clean pixel error" if recipe.output_stride else "clean error"
    domain = f"{recipe.domain}: ".replace("_", " ") if recipe.domain else ""
    return [f"{domain}{record.provenance.clean_error:.2f} % {error}"]


def _model(source: Source) -> str:
    if isinstance(source, Pretrained):
        odd = source.statistics_of
        fed = f", fed {DATASETS[odd].title}'s mean and deviation, not its own" if odd else ""
        return f"{source.architecture} ({source.timm_name}{fed})"
    if isinstance(source, WeightFile):
        return f"{source.architecture} ({source.file})"
    if isinstance(source, OwnModel):
        mean, std = (", ".join(map(rounded, values)) for values in (source.mean, source.std))
        return f"{source.architecture} (weights {source.weights[:8]}; mean {mean}; deviation {std})"
    return _trained_here(source)


def _trained_here(recipe: Recipe) -> str:
    text = recipe.architecture
    if recipe.rotations:
        text += " with a rotation head"
    if recipe.side:
        text += f" at {recipe.side} px"
    text += f", fine-tuned here from {recipe.backbone}" if recipe.fine_tuned else ", trained here"
    if recipe.domain:
        text += " on one domain"
    text += f" for {recipe.epochs} epochs"
    if recipe.images_per_epoch:
        text += f" of {recipe.images_per_epoch:,} images"
    if recipe.balanced:
        text += ", with more weight on rare classes"
    if recipe.backbone and recipe.shards > 1:
        text += f", in {recipe.shards} BatchNorm groups"
    return f"{text} by Muon" if recipe.muon else text
