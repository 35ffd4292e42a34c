"""From what a model returns to the logits that methods work on, whose classes are on axis 1."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from tta.errors import InputError
from tta.layers import anatomy

Classes = Sequence[int | Sequence[int]] | None
Groups = tuple[tuple[int, ...], ...]  # for each class, the model's outputs that stand for it


@dataclass(frozen=True)
class Readout:
    ndim: int  # of the model's output for a batch
    class_axis: int | None  # None: it gives one logit, and has squeezed that axis away
    outputs: int  # along that axis
    groups: Groups | None = None

    def __post_init__(self) -> None:
        count = max(self.outputs, 2)
        if self.groups and (highest := max(map(max, self.groups))) >= count:
            raise InputError(
                f"classes has {highest}, and the model's outputs run from 0 to {count - 1}. "
                "Give the indices of its outputs."
            )

    def __call__(self, output: Tensor) -> Tensor:
        if output.ndim == self.ndim - 1:  # `squeeze()` has dropped the axis of a single image
            output = output[None]
        elif output.ndim == 0:  # and that of its single logit
            output = output.reshape([1] * self.ndim)
        if self.class_axis is None:
            output = output.unsqueeze(1)
        elif self.class_axis != 1:
            output = output.movedim(self.class_axis, 1)
        return self.of_classes(output)

    def of_classes(self, logits: Tensor) -> Tensor:
        """From logits with the model's outputs on axis 1. A group's probabilities add up."""
        return self._joined(logits, 1, torch.logsumexp)

    def rows(self, weights: Tensor) -> Tensor:
        """The classifier's weights or biases, with a row for each class. A group has the mean."""
        return self._joined(weights, 0, torch.mean)

    def _joined(self, values: Tensor, axis: int, join: Callable[..., Tensor]) -> Tensor:
        if self.outputs == 1:  # the sigmoid of z is the softmax of (0, z)
            values = torch.cat([torch.zeros_like(values), values], axis)
        if self.groups is None:
            return values
        before: tuple[Any, ...] = (slice(None),) * axis
        if all(len(group) == 1 for group in self.groups):
            return values[(*before, [index for (index,) in self.groups])]
        return torch.stack([join(values[(*before, list(g))], axis) for g in self.groups], axis)


def find_readout(
    model: torch.nn.Module,
    to_logits: Callable[[Tensor], Tensor],
    images: Tensor,
    output: Tensor,
    groups: Groups | None,
) -> Readout:
    """`output` is what `to_logits` gave for the images. The classes are the last layer's rows."""
    if output.ndim == 2 and output.shape[1] > 1:
        return Readout(2, 1, output.shape[1], groups)
    last = anatomy.last_linear_layers(model, to_logits, images)
    rows = len(last[0].weight) if last else 0
    axes = [axis for axis in range(1, output.ndim) if output.shape[axis] == rows]
    if len(axes) > 1:  # as many frames as classes: see which logits move with the first row
        with torch.no_grad(), anatomy.first_row_raised(last[0]):
            moved = ~to_logits(images.clone()).isclose(output, atol=0.1)
        axes = [axis for axis in axes if not moved.narrow(axis, 1, rows - 1).any()] or axes
    if axes or rows == 1:
        return Readout(output.ndim, axes[0] if axes else None, rows, groups)
    if output.ndim > 3 and output.shape[1] > 1:  # a segmenter's usual layout
        return Readout(output.ndim, 1, output.shape[1], groups)
    raise InputError(
        f"The model returned shape {tuple(output.shape)} for {len(images)} images, and no linear "
        "layer shows which axis has the classes. Make it return logits for at least two classes, "
        "N × K or N × K × H × W."
    )


def as_groups(classes: Any) -> Groups | None:
    """`tta.adapt`'s argument `classes`, checked as far as that needs no model."""
    if classes is None:
        return None
    listed = classes.tolist() if hasattr(classes, "tolist") else classes
    entries = listed if isinstance(listed, Sequence) else []
    groups = [list(entry) if isinstance(entry, Iterable) else [entry] for entry in entries]
    indices = [index for group in groups for index in group]
    whole = all(isinstance(index, Integral) and int(index) >= 0 for index in indices)
    if len(groups) < 2 or not all(groups) or not whole or len(set(indices)) < len(indices):
        raise InputError(
            f"classes is {str(classes)[:200]}. List two or more classes by the model's outputs, "
            "each output once: [1, 9] or, where several are one class, [[151, 152], [281]]."
        )
    return tuple(tuple(map(int, group)) for group in groups)
