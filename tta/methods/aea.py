import math
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from tta.losses import Penalty, as_rows, energy, entropy, lcs, sfea
from tta.methods.base import Learner, Need
from tta.methods.gradients import compared, flat
from tta.methods.options import LCS_THRESHOLD, LearnerOptions, Share, Weight


class Aea(Learner):
    """Adaptive energy alignment. Choi et al., ICLR 2025.

    L = mean H + λ₁·SFEA + λ₂·LCS (Eq. 7), from one pass.
    """

    title = "AEA"

    class Options(LearnerOptions):
        sfea_weight: Weight = 1.0  # λ₁
        lcs_weight: Weight = 25.0  # λ₂
        low_energy_fraction: Annotated[float, Field(gt=0, le=1)] = 0.5  # α
        exact_fraction: bool = False  # the authors' code rounds α up to 1/2, 1/3, 1/4, …
        confidence_threshold: Share  # C₀
        energy_penalty: Penalty = "softplus"
        energy_target: Literal["batch", "source"] = "batch"  # "source" is the oracle of Figure 2
        step_along: Literal["loss", "entropy"] | None = None  # None is "loss" without the log

    options: Options
    defaults = {"confidence_threshold": LCS_THRESHOLD}
    protocols = {"continual": {"restore_probability": 0.01}}

    @classmethod
    def needs(cls, options: Options) -> set[Need]:  # type: ignore[override]
        extra = {
            Need.CLASSIFIER: options.lcs_weight > 0,
            Need.CLEAN_IMAGES: options.energy_target == "source",
        }
        return super().needs(options) | {need for need, applies in extra.items() if applies}

    def __call__(self, images: Tensor) -> Tensor:
        """With `step_along`, a second backward pass tells entropy's gradient from the rest."""
        if self.options.step_along is None:
            return super().__call__(images)
        logits = self.forward(images)
        rows = as_rows(logits)
        of_entropy = self.gradients(entropy(rows).mean(), retain_graph=True)
        of_loss = self.gradients(self.with_terms(self.loss(rows), rows))
        g_entropy, g_loss = flat(of_entropy), flat(of_loss)
        self.log |= compared("added", g_loss - g_entropy, g_entropy)
        if self.options.step_along == "loss":
            self.step(of_loss)
        elif g_entropy.norm() > 0:  # else it has no direction
            stretch = g_loss.norm() / g_entropy.norm()
            self.step([stretch * gradient for gradient in of_entropy])
        return logits

    def loss(self, logits: Tensor) -> Tensor:
        o = self.options
        fraction = o.low_energy_fraction
        if not o.exact_fraction:
            fraction = 1 / math.floor(1 / fraction)
        target = self.source_energy(len(logits)) if o.energy_target == "source" else None
        loss = entropy(logits).mean()
        loss = loss + o.sfea_weight * sfea(logits, fraction, o.energy_penalty, target=target)
        if o.lcs_weight:
            loss = loss + o.lcs_weight * lcs(logits, self.classifier_weight, o.confidence_threshold)
            confident = logits.detach().softmax(1).amax(1) >= o.confidence_threshold
            self.log["kept"] = confident.float().mean()
        return loss

    @torch.no_grad()
    def source_energy(self, samples: int) -> Tensor:
        """The mean energy of a random clean batch under the model as it is now."""
        count = len(self.network.example) if self.network.dense else samples
        return energy(self.forward(self.network.clean_sample(count, self.generator))).mean()
