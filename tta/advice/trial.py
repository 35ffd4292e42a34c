"""Some methods on the same streams of labelled images, scored beside the unadapted model."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import nn
from tqdm import tqdm

from tta.adapter.adapter import Adapter
from tta.adapter.custom import OwnMethod, name_of
from tta.adapter.registry import choose
from tta.advice.answers import Answers
from tta.errors import note
from tta.inputs.labelled import Labelled
from tta.runs.scoring import has_collapsed

Method = str | OwnMethod
Contender = tuple[Method, Mapping[str, Any]]

SOURCE: dict[str, Contender] = {"source": ("source", {})}

_STRETCHES = 8  # as for the book's videos


def name_in(contender: Contender) -> str:
    return name_of(contender[0]) if callable(contender[0]) else str(contender[0])


def label_of(contender: Contender) -> str:
    options = (f"{key}={value}" for key, value in contender[1].items())
    return ", ".join([name_in(contender), *options])


def unique_label(label: str, chosen: Mapping[str, Contender]) -> str:
    """Two of a user's methods may have one name, so the later one gets a number."""
    return f"{label} ({len(chosen)})" if label in chosen else label


@dataclass(frozen=True)
class Trial:
    model: nn.Module
    images: Labelled
    precision: str
    classes: list[Any] | None  # the outputs among which the model chooses

    def adapter(self, contender: Contender, seed: int) -> Adapter:
        (method, options), (mean, std, _) = contender, self.images.normalisation
        shared = {"seed": seed, "precision": self.precision, "mean": mean, "std": std}
        shared |= {"clean_images": None, "classes": self.classes}
        own = dict(options)  # any argument of `tta.adapt` may be among them
        arguments = {name: own.pop(name, value) for name, value in shared.items()}
        choice = choose(method, own.pop("protocol", "standard"), own)
        return Adapter(self.model, choice, **arguments)

    def answers(
        self, chosen: Mapping[str, Contender], stream: list[np.ndarray], seed: int, title: str
    ) -> dict[str, Answers]:
        answers = {label: Answers(self.adapter(each, seed)) for label, each in chosen.items()}
        for indices in tqdm(stream, title, unit="batch", disable=None):
            images = self.images.batch(indices)
            for own in answers.values():
                own.add(images)
        return answers

    def scores(
        self, chosen: Mapping[str, Contender], part: np.ndarray, seeds: Sequence[int]
    ) -> pd.DataFrame:
        """What `tta.compare` returns, for a `part` of the images. `chosen` includes `SOURCE`."""
        rows, curves = [], {}
        right_by_image = defaultdict(list)
        for seed in seeds:
            stream = self.images.stream(part, seed)
            answers = self.answers(chosen, stream, seed, f"seed {seed}")
            seen = np.concatenate(stream)
            truth = self.images.labels[seen]
            ends = np.cumsum([len(batch) for batch in stream[:-1]], dtype=int)
            for label, own in answers.items():
                rows.append({"method": label, "seed": seed, **_scores(own, truth)})
                if not own.diverged:
                    right = own.predicted == truth
                    right_by_image[label].append(right[seen.argsort()])
                    curves[label, seed] = [(int(b.sum()), len(b)) for b in np.split(right, ends)]
        if not answers["source"].diverged:
            _warn_of_misnumbering(np.array(answers["source"].predicted), truth)

        frame = pd.DataFrame(sorted(rows, key=lambda row: list(chosen).index(str(row["method"]))))
        unadapted = frame[frame.method == "source"].set_index("seed").accuracy
        frame.insert(4, "gain", frame.accuracy - frame.seed.map(unadapted))
        shares = {label: np.mean(right, axis=0) for label, right in right_by_image.items()}
        # Neighbouring frames are near copies, so they count in stretches.
        place_of_each_frame = np.searchsorted(np.sort(seen), seen)  # among the images by index
        in_time = place_of_each_frame if self.images.order == "by_name" else None
        errors = {
            label: error_over_images(share - shares["source"], in_time)
            for label, share in shares.items()
            if label != "source" and "source" in shares
        }
        frame.attrs = {"batches": curves, "error_over_images": errors, "order": self.images.order}
        return frame


def error_over_images(differences: np.ndarray, in_time: np.ndarray | None) -> tuple[float, int]:
    """The standard error of their mean in points, and its degrees of freedom.

    Half an image is added on each side, as by Agresti and Min (2005): a few images on which two
    models agree do not show that they always will.
    """
    count = len(differences) + 2
    mean = differences.sum() / count
    error = 100 * math.sqrt(((np.square(differences).sum() + 1) / count - mean**2) / count)
    if in_time is None or len(differences) < _STRETCHES:
        return error, count - 1
    stretches = [100 * part.mean() for part in np.array_split(differences[in_time], _STRETCHES)]
    return max(error, np.std(stretches, ddof=1) / math.sqrt(_STRETCHES)), _STRETCHES - 1


def _scores(answers: Answers, labels: np.ndarray) -> dict[str, Any]:
    predicted, whole = np.array(answers.predicted), not answers.diverged
    return {
        "images": len(labels),
        "accuracy": 100 * float((predicted == labels).mean()) if whole else math.nan,
        "seconds": answers.seconds,
        "collapsed": whole and has_collapsed(predicted, labels),
        "diverged": answers.diverged,
    }


def _warn_of_misnumbering(predicted: np.ndarray, labels: np.ndarray) -> None:
    """The model tells the classes apart, but under other numbers than the labels'."""
    favourite = {k: np.bincount(predicted[labels == k]).argmax() for k in np.unique(labels)}
    renumbered = np.mean(predicted == np.array([favourite[k] for k in labels]))
    distinct = len(set(favourite.values())) >= max(2, 0.8 * len(favourite))
    enough = len(labels) >= 5 * len(favourite)
    if enough and distinct and renumbered > (right := np.mean(predicted == labels)) + 0.25:
        label, other = next((k, v) for k, v in favourite.items() if k != v)
        note(
            f"Warning: the classes may be misnumbered. Class {label} is mostly predicted as "
            f"{other}, and renumbering would take the source from {right:.0%} to {renumbered:.0%}. "
            "Check the class list."
        )
