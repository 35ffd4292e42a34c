"""Predictions for a folder without labels, with hints of what adapting did."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn
from tqdm import tqdm

from tta.adapter.adapter import Adapter, adapt, count_classes
from tta.adapter.registry import choose
from tta.advice.answers import Answers, require_batch_size
from tta.advice.models import warn_if_untrained
from tta.errors import InputError, note, require_known, require_seed
from tta.inputs.among import Among, read_among
from tta.inputs.class_names import Classes, class_names
from tta.inputs.photos import by_name, our_pixel_limit
from tta.inputs.preprocessing import Preprocessing
from tta.inputs.sources import Folder, stacked
from tta.report.table import Table
from tta.runs.scoring import effective_classes, has_collapsed

_CAUTION = (
    "These are hints, not proof. Most methods lower the entropy by design, whether or not they are "
    "right, and a folder that really holds few classes looks collapsed. Only labels can tell: "
    "try `tta compare` on a few hundred labelled images."
)


@dataclass(frozen=True)
class Predictions:
    rows: pd.DataFrame  # file, prediction, confidence; sorted by file
    hints: Table
    model: nn.Module | None
    concerns: list[str]  # what `tta.adapt` would have warned of


@our_pixel_limit()
def predict(
    model: nn.Module,
    root: Path,
    preprocessing: Preprocessing,
    method: Any = "steady",
    *,
    options: Mapping[str, Any] | None = None,
    classes: Classes = None,
    among: Among = None,
    batch_size: int = 64,
    seed: int = 0,
    export: bool = False,
    order: str = "shuffled",
    precision: str = "auto",
    white: float | None = None,
) -> Predictions:
    """Adapt over one pass; with `export`, also return the model that this leaves."""
    require_batch_size(batch_size)
    require_known("order", order, ("shuffled", "by_name"))
    settings: dict[str, Any] = {"mean": preprocessing.mean, "std": preprocessing.std}
    settings["precision"] = precision
    own = dict(options or {})
    choice = choose(method, own.pop("protocol", "standard"), own)
    folder = Folder(root, preprocessing, white)
    note(f"Preprocessing: {preprocessing}.")
    count = count_classes(model, folder.example)
    names = class_names(classes, count)
    if groups := read_among(among, count, names):
        names, settings["classes"] = list(groups), list(groups.values())
    concerns: list[str] = []
    adapter = Adapter(
        model, choice, seed, **settings, clean_images=None, on_concern=concerns.append
    )
    if export:
        adapter.export([])  # refuses now what cannot be saved
    folder.check()
    warn_if_untrained(model, stacked(folder.images(range(min(len(folder), 8)))))

    stream = np.random.default_rng(require_seed(seed)).permutation(len(folder))
    if order == "by_name":
        stream = np.array(sorted(stream, key=lambda k: (by_name(folder.files[k]), folder.files[k])))

    def batches(what: str) -> Iterator[Tensor]:
        # Of equal sizes: a last batch of two images would have useless statistics.
        parts = np.array_split(stream, math.ceil(len(stream) / batch_size))
        for indices in tqdm(parts, what, unit="batch", disable=None):
            yield stacked(folder.images(indices))

    before, after = Answers(adapt(model, "source", **settings)), Answers(adapter)
    for images in batches("adapting"):
        before.add(images)
        after.add(images)
        if before.diverged or after.diverged:
            raise InputError(
                f"The logits stopped being finite after {len(after.predicted)} images. "
                "Lower --lr, or choose another --method."
            )
    rows = pd.DataFrame(
        {
            "file": pd.Series([folder.files[k].as_posix() for k in stream], dtype=object),
            "prediction": [names[k] if names else k for k in after.predicted],
            "confidence": np.round(after.confidence, 4),
        }
    )
    adapted = adapter.export(batches("measuring statistics")) if export else None
    return Predictions(rows.sort_values("file"), _hints(before, after), adapted, concerns)


def _hints(before: Answers, after: Answers) -> Table:
    def column(answers: Answers) -> dict[str, Any]:
        predicted = np.array(answers.predicted)
        # The unadapted answers stand in for the labels, which have two classes or more.
        collapsed = has_collapsed(predicted, np.array(before.predicted), at_least=2)
        return {
            "Mean entropy (nats)": np.mean(answers.entropy),
            "Mean energy (nats)": np.mean(answers.energy),
            "Classes in effective use": f"{effective_classes(predicted):.1f}",
            "Collapsed": "yes" if collapsed else "no",
        }

    changed = np.mean(np.not_equal(before.predicted, after.predicted))
    cells = pd.DataFrame({"before": column(before), "after": column(after)})
    notes = f"Adapting changed {changed:.0%} of the predictions. {_CAUTION}"
    return Table(cells, notes, title="Before and after adapting", formats="{:.3f}")
