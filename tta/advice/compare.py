"""`tta.compare`: does adaptation help this model on these images?"""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from tta.adapter.adapter import adapt, count_classes
from tta.adapter.normalisation import Channels, carried_by
from tta.advice.answers import require_batch_size
from tta.advice.models import load_model, warn_if_untrained
from tta.advice.trial import SOURCE, Contender, Method, Trial, label_of, unique_label
from tta.advice.tune import tuned_scores
from tta.data.corruptions import corrupt
from tta.errors import InputError, note, require_known, require_seed
from tta.inputs.among import Among, read_among
from tta.inputs.class_names import Classes, class_names
from tta.inputs.hubs import with_its_preprocessing
from tta.inputs.label_table import LabelTable
from tta.inputs.labelled import ORDERS, Labelled, labels_of, open_images
from tta.inputs.photos import our_pixel_limit
from tta.inputs.preprocessing import Size
from tta.inputs.sources import Transform, stacked

_FEW_STEPS = 15


@our_pixel_limit()
def compare(
    model: nn.Module | str,
    data: Any,
    methods: Iterable[Method | Contender] = ("source", "tent", "aea"),
    seeds: Iterable[int] = (0, 1, 2),
    batch_size: int = 64,
    transform: Transform | None = None,
    *,
    classes: Classes = None,
    corruption: str | None = None,
    severity: int = 5,
    order: str = "shuffled",
    size: Size = None,
    mean: Channels = None,
    std: Channels = None,
    precision: str = "auto",
    crop: bool = True,
    among: Among = None,
    among_present: bool = False,
    labels: str | os.PathLike[str] | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    white: float | None = None,
    tune: bool = False,
) -> pd.DataFrame:
    """Score methods on the same labelled stream, always beside the unadapted model, "source".

    Args:
        model: a classifier, or a name that `tta compare` takes. It runs on its own device.
        data: a folder with a subfolder for each class, a Dataset of (image, label), or a pair of
            tensors: images ready to feed, and labels.
        methods: names, classes, loss functions, or pairs such as `("tent", {"lr": 0.01})`.
        seeds: each sets an order of the images, and the methods' draws.
        transform: from an image to the model's input. For pictures, the default is the
            preprocessing that the model carries, or else `size`, `mean` and `std`.
        classes: the model's class names in order, or a text file of them.
        corruption: one of `tta.corrupt`'s, applied at `severity` at the model's input size.
        order: "shuffled", "by_class" for one class after another, or "by_name" for frames.
        precision: "float32", "bfloat16", or "auto" for the fastest that is safe here.
        crop: False resizes each whole picture to the model's size, and cuts nothing off.
        among: the classes to choose among, as a file or as `{"dog": range(151, 269), …}`. The
            data's classes then go by those names, or by their places in that list.
        among_present: whether the model chooses only among the classes that the data has.
        labels: a CSV of files and their classes, for a folder that has no class subfolders.
        file_column, label_column: the headings of those two columns, where that is unclear.
        white: the value of white in 16-bit or floating-point images, such as 4095 for 12 bits.
        tune: whether to choose a method and its rate on half of the images, and score on the
            rest. `frame.attrs["recommendation"]` then says what to do.

    Returns:
        A row for each method and seed, with method, seed, images, accuracy (%), gain (points over
        source), seconds, collapsed and diverged. `tta.report.comparison_table` sums it up.
    """
    require_known("order", order, ORDERS)
    require_batch_size(batch_size)
    if corruption is not None:  # refuses a wrong name or severity
        corrupt(np.zeros((0, 32, 32, 3), np.uint8), corruption, severity)
    if (labels or order == "by_name") and not isinstance(data, str | os.PathLike):
        setting = "labels=" if labels else 'order="by_name"'
        raise InputError(f"{setting} needs file names, and the data has none. Give a folder.")
    if (file_column or label_column) and not labels:
        raise InputError("A column is named, and there is no table. Give it as --labels (labels=).")
    chosen, seeds = _labelled(methods), _seeds(seeds)
    model = load_model(model) if isinstance(model, str) else with_its_preprocessing(model)
    precision = adapt(model, "source", precision=precision).precision  # what "auto" comes to
    for method, options in chosen.values():  # refuses a wrong one before any image is read
        adapt(model, method, **{"precision": precision, **options})
    source, found = open_images(model, data, transform, size, mean, std, crop, white)
    count = count_classes(model, source.example)
    names = class_names(carried_by(model).get("label_names") if classes is None else classes, count)
    outputs: list[Any] | None = None  # for each class, as `tta.adapt` takes them
    if groups := read_among(among, count, names):
        count, names, outputs = len(groups), list(groups), list(groups.values())
    table = LabelTable(Path(labels).expanduser(), file_column, label_column) if labels else None
    truth = labels_of(source, count, names, table, only_by_name=bool(groups))
    warn_if_untrained(model, stacked(source.images(range(min(len(source), 8)))))
    present = np.unique(truth).tolist()
    if among_present and len(present) < count:
        if len(present) < 2:
            raise InputError("The data has one class, so there is none to choose among. Add some.")
        outputs = [outputs[k] for k in present] if outputs else present
        truth = np.searchsorted(present, truth)
    elif len(present) < count:
        note(
            f"Note: the data has {len(present):,} of the model's {count:,} classes, and an answer "
            "among the others is wrong. --among-present (among_present=True) excludes those."
        )

    images = Labelled(source, truth, found, order, batch_size, corruption, severity, not labels)
    trial = Trial(model, images, precision, outputs)
    if tune:
        frame = tuned_scores(trial, chosen, seeds)
    else:
        frame = trial.scores(chosen, np.arange(len(images)), seeds)
    frame.attrs["setting"] = _setting(images, frame.images[0], len(outputs or ()), precision)
    return frame


def _setting(images: Labelled, scored: int, among_classes: int, precision: str) -> str:
    sentences = [images.describe(scored)]
    if scored < len(images):
        sentences.append(f"The rates were chosen on {len(images) - scored:,} other images.")
    if precision != "float32":
        sentences.append(f"Computed in {precision}.")
    if among_classes:
        sentences.append(f"The model chooses among {among_classes:,} classes.")
    if (steps := math.ceil(scored / images.batch_size)) < _FEW_STEPS:
        few = f"{steps} steps" if steps > 1 else "1 step"
        sentences.append(
            f"That is only {few}, too few for most methods to move far "
            "from BN: give more images, or a higher learning rate."
        )
    return " ".join(sentences)


def _labelled(methods: Any) -> dict[str, Contender]:
    chosen = dict(SOURCE)
    for entry in [methods] if isinstance(methods, str) or callable(methods) else methods:
        method, options = entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, {})
        if not isinstance(options, Mapping):
            raise InputError(f"Cannot read the method {entry!r}. Write ('tent', {{'lr': 0.01}}).")
        if (method, options) not in chosen.values():
            label = unique_label(label_of((method, options)), chosen)
            chosen[label] = method, options
    return chosen


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable) or not (listed := [*map(require_seed, seeds)]):
        raise InputError(f"seeds is {seeds!r}. Give a list of at least one, such as [0, 1, 2].")
    return list(dict.fromkeys(listed))
