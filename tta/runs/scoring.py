"""A method's answers against the labels: the figures that a record keeps for each batch."""

import base64
import io
import math
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from tta.adapter.adapter import Adapter
from tta.data.dataset import VOID
from tta.data.images import Pixels
from tta.errors import InputError
from tta.hardware import timed
from tta.losses import energy, entropy
from tta.models.architectures.backbones import upsampled

Columns = dict[str, list[int | float | None]]

_DECIMALS = {"samples": 0, "correct": 4, "energy": 2, "entropy": 3, "top_share": 2, "seconds": 4}
_SIGNIFICANT = {"ssm_weight": 3, "ssm_ratio": 3}  # these span many orders of magnitude
_PIXELS_PER_FRAME = 500  # enough to see a collapse
_ENOUGH = 16  # images to show a collapse; fewer agree by chance
_NO_ANSWERS = np.empty((2, 0), np.int64)
_THUMBNAIL_WIDTH = 160


class PixelScores:
    """The figures of each batch in turn. It remembers the stream so far, and its last mask."""

    def __init__(self, classes: int) -> None:
        self.classes = classes
        self.confusion = np.zeros((classes, classes), np.int64)  # true class by predicted class
        self.last = np.zeros((1, 1), np.uint8)

    def __call__(self, logits: Tensor, labels: np.ndarray) -> dict[str, float]:
        predicted = upsampled(logits, labels).argmax(1).numpy()
        frames = [self._confusion(*pair) for pair in zip(labels, predicted, strict=True)]
        self.confusion += sum(frames)
        self.last = predicted[-1].astype(np.uint8)
        return {
            "correct": float(sum(frame.trace() / max(frame.sum(), 1) for frame in frames)),
            "top_share": float(np.bincount(predicted.ravel()).max() / predicted.size),
            "miou": float(np.mean([_miou(frame, among=frame.sum(1) > 0) for frame in frames])),
            "pooled_miou": _miou(self.confusion, (self.confusion + self.confusion.T).sum(1) > 0),
        }

    def pictures(self, frame: Pixels, truth: np.ndarray) -> dict[str, str]:
        """The last frame, its labels and the prediction, as small base64 files."""
        return {
            "frame": _encoded(frame, "JPEG", Image.Resampling.BILINEAR),
            "truth": _encoded(truth, "PNG", Image.Resampling.NEAREST),
            "prediction": _encoded(self.last, "PNG", Image.Resampling.NEAREST),
        }

    def _confusion(self, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        pairs = (truth.astype(np.int64) * self.classes + predicted)[truth != VOID]
        return np.bincount(pairs, minlength=self.classes**2).reshape(self.classes, -1)


def _miou(confusion: np.ndarray, among: np.ndarray) -> float:
    shared = confusion.diagonal()[among]
    union = (confusion.sum(0) + confusion.sum(1))[among] - shared
    return 100 * float((shared / union).mean()) if among.any() else 0.0


def _encoded(pixels: np.ndarray, kind: str, resampling: Image.Resampling) -> str:
    image = Image.fromarray(pixels)
    image.thumbnail((_THUMBNAIL_WIDTH, _THUMBNAIL_WIDTH), resampling, reducing_gap=None)
    image.save(file := io.BytesIO(), kind)
    return base64.b64encode(file.getvalue()).decode()


class Step(NamedTuple):
    logits: Tensor  # on the CPU
    seconds: float
    log: dict[str, float]

    @property
    def diverged(self) -> bool:
        """A masked class may have a logit of −∞, so it is the probabilities that must be finite."""
        return not self.logits.softmax(1).isfinite().all()


def take_step(adapter: Adapter, images: Tensor) -> Step:
    logits, seconds = timed(adapter, images)
    return Step(logits.movedim(adapter.class_axis, 1), seconds, adapter.log)


class Scores:
    """The rounded figures of each batch so far.

    A collapse is judged anew after every `part` batches, when another corruption begins.
    """

    def __init__(self, part: int, pixels: PixelScores | None = None) -> None:
        self.part, self.pixels = part, pixels
        self.rows: list[dict[str, float]] = []
        self.answers = _NO_ANSWERS  # of this part: the predicted classes, over the true ones

    def add(self, step: Step, labels: np.ndarray) -> None:
        if len(self.rows) % self.part == 0:
            self.answers = _NO_ANSWERS
        self.answers = np.concatenate([self.answers, _answers(step.logits, labels)], axis=1)
        figures = (self.pixels or _image_scores)(step.logits, labels) | {
            "samples": len(labels),
            "energy": energy(step.logits).mean().item(),
            "entropy": entropy(step.logits).mean().item(),
            "seconds": step.seconds,
            "collapsed": int(has_collapsed(*self.answers)),
        }
        logged = _logged(step.log, taken=figures)
        self.rows.append({name: _rounded(name, x) for name, x in (figures | logged).items()})

    @property
    def columns(self) -> Columns:
        names = dict.fromkeys([*_DECIMALS, *(name for row in self.rows for name in row)])
        return {name: [row.get(name) for row in self.rows] for name in names}


def effective_classes(classes: np.ndarray) -> float:
    """The number of equally common classes that would be as varied as these: exp(entropy)."""
    counts = np.bincount(classes)
    shares = counts[counts > 0] / len(classes)
    return math.exp(-(shares * np.log(shares)).sum())


def has_collapsed(predicted: np.ndarray, expected: np.ndarray, at_least: float = 1.0) -> bool:
    """Overall or in the last quarter, the predicted classes have under half the expected entropy.

    That is the entropy of the classes in `expected`, or of `at_least` so many equally common ones.
    """
    for start in (0, 3 * len(predicted) // 4):
        if len(predicted) - start >= _ENOUGH:
            variety = max(effective_classes(expected[start:]), at_least)
            if effective_classes(predicted[start:]) ** 2 < variety - 1e-9:
                return True
    return False


def _image_scores(logits: Tensor, labels: np.ndarray) -> dict[str, float]:
    predicted = logits.argmax(1).numpy()
    return {
        "correct": int((predicted == labels).sum()),
        "top_share": float(np.bincount(predicted).max() / len(labels)),
    }


def _rounded(name: str, x: float) -> float:
    if name in _SIGNIFICANT:
        return float(f"{x:.{_SIGNIFICANT[name]}g}")
    return round(x, _DECIMALS.get(name, 3))


def _answers(logits: Tensor, labels: np.ndarray) -> np.ndarray:
    """Of frames, only a sample of the labelled pixels counts."""
    predicted = upsampled(logits, labels).argmax(1).numpy()
    pairs = np.stack([predicted.ravel(), labels.ravel().astype(np.int64)])
    if labels.ndim == 1:
        return pairs
    labelled = pairs[:, pairs[1] != VOID]
    return labelled[:, :: max(labelled.shape[1] // (_PIXELS_PER_FRAME * len(labels)), 1)]


def _logged(log: Mapping[str, Any], taken: Container[str]) -> dict[str, float]:
    """A user's method may log tensors, and may choose a name that we use."""
    numbers = {}
    for name, value in log.items():
        try:
            numbers[f"logged_{name}" if name in taken else name] = float(value)
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"self.log[{name!r}] is {value!r}. Log one number.") from None
    return numbers
