import math

import torch
import torch.nn.functional as F
from torch import Tensor

from tta.losses import entropy, mean_over
from tta.methods.base import FilteringLearner, Need, Selection
from tta.methods.options import (
    Count,
    LearnerOptions,
    Weight,
    imagenet_lr_doubled_for_one,
    norm_low_in_ttab,
    share_of_max_entropy,
)


def shuffle_patches(images: Tensor, grid: int, generator: torch.Generator) -> Tensor:
    """Cut each image into grid × grid tiles and permute them, independently per image."""
    count, channels, height, width = images.shape
    h, w = max(height // grid, 1), max(width // grid, 1)
    tiles = _resized(images, h * grid, w * grid).reshape(count, channels, grid, h, grid, w)
    tiles = tiles.permute(0, 2, 4, 1, 3, 5).flatten(1, 2)
    order = torch.rand(count, grid**2, generator=generator).argsort(1)
    each = torch.arange(count, device=images.device)[:, None]
    tiles = tiles[each, order.to(images.device, non_blocking=True)].unflatten(1, (grid, grid))
    shuffled = tiles.permute(0, 3, 1, 4, 2, 5).reshape(count, channels, h * grid, w * grid)
    return _resized(shuffled, height, width)


def _resized(images: Tensor, *size: int) -> Tensor:
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=True)


class Deyo(FilteringLearner):
    """Entropy of sure samples whose prediction depends on shape.

    PLPD is the probability that the predicted class loses when the image's tiles are shuffled.
    Lee et al., ICLR 2024, Eq. 8 to 11.
    """

    title = "DeYO"

    class Options(LearnerOptions):
        entropy_margin: Weight  # in nats
        plpd_threshold: float = 0.2  # τ
        patch_grid: Count = 4

    options: Options
    defaults = {"trainable": "norm_low", "entropy_margin": share_of_max_entropy(0.5)}
    protocols = {
        "ttab": {"trainable": norm_low_in_ttab},
        "imagenet": {
            "lr": imagenet_lr_doubled_for_one,
            # The authors' 0.3 is for BatchNorm on a shuffled stream; under label shift, pass 0.2.
            "plpd_threshold": lambda s: 0.3 if s.batch_norm and s.batch_size > 1 else 0.2,
        },
    }
    requires = (Need.WHOLE_IMAGE, Need.TILES)

    def select(self, images: Tensor, logits: Tensor) -> Selection:
        entropies = entropy(logits)
        sure = entropies < self.options.entropy_margin
        plpd = torch.zeros_like(entropies)
        (rows,) = sure.nonzero(as_tuple=True)  # a GPU would wait at each use of the mask
        with torch.no_grad():
            if len(rows):
                shuffled = shuffle_patches(images[rows], self.options.patch_grid, self.generator)
                confidence, predicted = logits[rows].softmax(1).max(1, keepdim=True)
                remaining = self.forward(shuffled).softmax(1).gather(1, predicted)
                plpd[rows] = (confidence - remaining)[:, 0]
            weights = (0.4 * math.log(self.network.classes) - entropies).exp() + plpd.exp()
        kept = sure & (plpd > self.options.plpd_threshold)
        return Selection(kept, weights, mean_over(weights * entropies, kept))
