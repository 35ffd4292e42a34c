"""The `oasis` protocol for segmentation. Volpi et al., CVPR 2022."""

import torch
from torch import Tensor

from tta.errors import InputError
from tta.layers import norms
from tta.methods.base import Method

_ONE_PASS = ("bn", "tent", "aea")


def frame_by_frame(name: str, method: type[Method], is_own: bool) -> type[Method]:
    """`method`'s pass also moves the stored statistics; a second pass, with those, answers."""
    if name == "source":
        return method
    if name not in _ONE_PASS and not is_own:
        raise InputError(
            f"The oasis protocol is not defined for {name}. Choose another protocol, or one of: "
            f"source, {', '.join(_ONE_PASS)}, a method of your own."
        )

    class FrameByFrame(method):  # type: ignore[valid-type,misc]
        mode = norms.STORED

        def forward(self, images: Tensor) -> Tensor:
            return self.forward_in(norms.training(momentum=0.1), images)

        def __call__(self, images: Tensor) -> Tensor:
            super().__call__(images)
            with torch.no_grad():
                return self.network(images, self.mode)

    return FrameByFrame
