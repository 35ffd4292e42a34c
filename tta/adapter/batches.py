"""Refusing a batch that would do lasting harm, before anything has changed."""

from collections.abc import Mapping

import torch
from torch import Tensor

from tta.errors import InputError

_FAR = 1000  # times an image's usual peak: no picture, but a mark for missing data
_OVERFLOWS = 1e15  # its square, summed over a batch, is near the end of float32


_WRAPPER = """
class Wrapped(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(input_ids=x[:, 0].long(), attention_mask=x[:, 1].long())

adapter = tta.adapt(Wrapped(model))
logits = adapter(torch.stack([input_ids, attention_mask], 1).float())"""


def require_one_tensor(batch: object, other_inputs: list[object]) -> None:
    is_ids = (
        isinstance(batch, Tensor) and batch.dtype in (torch.int32, torch.int64) and batch.ndim < 3
    )
    if other_inputs or is_ids or isinstance(batch, Mapping):
        raise InputError(
            "An adapter takes one float tensor, and no token ids or keyword inputs. For images, "
            f"pass the pixels alone. For text, wrap the model:\n{_WRAPPER}"
        )


def check_batch(images: Tensor, what: str, so_far: float = 0.0) -> float:
    """The median of each image's largest magnitude, or `so_far` if that is larger.

    It refuses anything but a batch of finite floats, with no value far beyond that.
    """
    if not isinstance(images, Tensor) or not images.is_floating_point():
        kind = images.dtype if isinstance(images, Tensor) else type(images).__name__
        raise InputError(
            f"The {what} is {kind}. Give a float tensor, normalised as the model expects."
        )
    if images.ndim < 2 or images.numel() == 0:
        raise InputError(
            f"The {what} has shape {tuple(images.shape)}. Give at least one image, as "
            "N × C × H × W; `image[None]` makes a batch of one."
        )
    within = tuple(range(1, images.ndim))
    values = images.detach()
    peaks = values.amax(within).maximum(-values.amin(within)).cpu().double()
    remedy = "Drop or repair them; the adapter is unchanged."
    if bad := _places(~peaks.isfinite()):
        raise InputError(f"The {what} holds NaN or infinity in images {bad}. {remedy}")
    median = float(peaks.median())
    usual = max(so_far or median, 1.0)
    # Columns of a table may rightly differ by any factor.
    limit = min(_FAR * usual, _OVERFLOWS) if images.ndim > 3 else _OVERFLOWS
    if bad := _places(peaks > limit):
        raise InputError(
            f"The {what} holds values as large as {float(peaks.max()):.3g} in images {bad}, far "
            f"beyond those of a picture, such as a mark for missing data. {remedy}"
        )
    return max(median, so_far)


def _places(flags: Tensor) -> list[int]:
    return flags.nonzero().flatten().tolist()[:10]
