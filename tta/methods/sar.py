import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor

from tta.losses import as_rows, entropy, mean_over
from tta.methods.base import FilteringLearner, Gradients, Selection
from tta.methods.options import (
    IMAGENET_MARGIN,
    LearnerOptions,
    Weight,
    imagenet_lr_doubled_for_one,
    norm_low_in_ttab,
    share_of_max_entropy,
)


class Sar(FilteringLearner):
    """Sharpness-aware entropy of reliable samples, with a reset when the loss nears zero.

    Niu et al., ICLR 2023, Eq. 2 to 6.
    """

    title = "SAR"

    class Options(LearnerOptions):
        entropy_margin: Weight  # E₀, in nats
        radius: Weight = 0.05  # ρ
        reset_level: Weight = 0.2  # e₀
        reset_clears: Literal["nothing", "weights", "weights_and_average", "everything"] = "weights"

    options: Options
    defaults = {
        "trainable": "norm_low",
        "optimizer": "sgd",
        "entropy_margin": share_of_max_entropy(0.4),
    }
    protocols = {
        "standard": {
            "reset_level": share_of_max_entropy(0.2 / math.log(1000)),
            "reset_clears": "everything",
        },
        "ttab": {
            "trainable": norm_low_in_ttab,
            "entropy_margin": IMAGENET_MARGIN,
            "reset_clears": "nothing",  # it loads the weights from before a reset back in
        },
        "imagenet": {"entropy_margin": IMAGENET_MARGIN, "lr": imagenet_lr_doubled_for_one},
        "continual": {"reset_clears": "weights_and_average"},  # as in Döbler and Marsden's code
    }

    def setup(self) -> None:
        self.average_loss: float | None = None

    def select(self, images: Tensor, logits: Tensor, among: Tensor | bool = True) -> Selection:
        entropies = entropy(logits)
        kept = (entropies < self.options.entropy_margin) & among
        return Selection(kept, torch.ones_like(entropies), mean_over(entropies, kept))

    def __call__(self, images: Tensor) -> Tensor:
        logits = self.forward(images)
        first = self.select(images, as_rows(logits))
        with self.moved_uphill(self.gradients(first.loss)):
            uphill = as_rows(self.forward(images))
            second = self.select(images, uphill, among=first.kept)
            gradients = self.descent(images, uphill, second)
        self.step(gradients)  # even with nothing kept: momentum still moves the weights
        self.log["kept"] = float(second.kept.float().mean())
        if self.log["kept"]:
            loss, before = second.loss.item(), self.average_loss
            self.average_loss = loss if before is None else 0.9 * before + 0.1 * loss
        collapsing = self.average_loss is not None and self.average_loss < self.options.reset_level
        self.log["reset"] = float(collapsing)
        if collapsing:
            self.recover()
        return logits

    @contextmanager
    def moved_uphill(self, gradients: Gradients) -> Iterator[None]:
        """The sharpness-aware step: θ + ρ·g/‖g‖ for the length of the block."""
        here = [p.detach().clone() for p in self.parameters]
        scale = self.options.radius / (torch.nn.utils.get_total_norm(gradients) + 1e-12)
        self.move_towards([p + scale * g for p, g in zip(here, gradients, strict=True)])
        try:
            yield
        finally:
            self.move_towards(here)

    def recover(self) -> None:
        if self.options.reset_clears != "nothing":
            self.move_towards(self.source_parameters)
        if self.options.reset_clears in ("weights_and_average", "everything"):
            self.average_loss = None
        if self.options.reset_clears == "everything":
            self.optimizer.state.clear()
