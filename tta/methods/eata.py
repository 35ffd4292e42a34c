from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from tta.losses import entropy, mean_over, tcc
from tta.methods.base import FilteringLearner, Gradients, Need, Selection
from tta.methods.options import (
    IMAGENET_MARGIN,
    LearnerOptions,
    Weight,
    by_classes,
    share_of_max_entropy,
)

_REDUNDANCY_MARGIN = by_classes(0.4, 0.1, 0.05)
_FISHER_WEIGHT = by_classes(1.0, 1.0, 2000.0)
_AS_ON_IMAGENET = {"entropy_margin": IMAGENET_MARGIN, "redundancy_margin": 0.05}


class Eata(FilteringLearner):
    """Entropy of reliable, non-redundant samples, held near the source by a Fisher penalty.

    Niu et al., ICML 2022, Eq. 3 to 9.
    """

    title = "EATA"

    class Options(LearnerOptions):
        entropy_margin: Weight  # E₀, in nats
        redundancy_margin: Weight | None  # d; None keeps redundant samples
        fisher_weight: Weight  # β
        fisher_over_batches: Literal["mean", "sum"] = "mean"

    options: Options
    defaults = {
        "entropy_margin": share_of_max_entropy(0.4),
        "redundancy_margin": _REDUNDANCY_MARGIN,
        "fisher_weight": _FISHER_WEIGHT,
    }
    protocols = {
        "standard": {
            # With few classes, every prediction resembles the mean one.
            "redundancy_margin": lambda s: _REDUNDANCY_MARGIN(s) if s.classes >= 10 else None,
            "fisher_weight": lambda s: _FISHER_WEIGHT(s) if s.clean_images else 0.0,
        },
        "ttab": {**_AS_ON_IMAGENET, "fisher_weight": 0.0, "fisher_over_batches": "sum"},
        "imagenet": {**_AS_ON_IMAGENET, "fisher_weight": 2000.0},
    }
    uncertainty = staticmethod(entropy)

    @classmethod
    def needs(cls, options: Options) -> set[Need]:  # type: ignore[override]
        return super().needs(options) | ({Need.CLEAN_IMAGES} if options.fisher_weight else set())

    def setup(self) -> None:
        self.mean_prediction: Tensor | None = None
        self.fisher = self.fisher_information() if self.options.fisher_weight else None

    def fisher_information(self) -> list[Tensor]:
        """The squared gradient of the pseudo-label loss, over batches of clean images."""
        batches = self.network.clean_sample(2000, self.generator).split(64)
        count = len(batches) if self.options.fisher_over_batches == "mean" else 1
        fisher = [torch.zeros_like(p) for p in self.parameters]
        for batch in batches:
            gradients = self.gradients(tcc(self.forward(batch)).mean())
            fisher = [f + g**2 / count for f, g in zip(fisher, gradients, strict=True)]
        return fisher

    def select(self, images: Tensor, logits: Tensor) -> Selection:
        o, p, m = self.options, logits.detach().softmax(1), self.mean_prediction
        entropies = self.uncertainty(logits)
        kept = entropies < o.entropy_margin
        if m is not None and o.redundancy_margin is not None:
            kept &= F.cosine_similarity(p, m[None]).abs() < o.redundancy_margin
        if kept.any():
            self.mean_prediction = p[kept].mean(0) if m is None else m.lerp(p[kept].mean(0), 0.1)
        weights = (o.entropy_margin - entropies.detach()).exp()
        return Selection(kept, weights, mean_over(weights * entropies, kept))

    @torch.no_grad()
    def step(self, gradients: Gradients) -> None:
        if self.fisher is not None:  # add the gradient of β·Σ F·(θ − θ₀)²
            terms = zip(
                gradients, self.fisher, self.parameters, self.source_parameters, strict=True
            )
            gradients = [g + 2 * self.options.fisher_weight * f * (p - p0) for g, f, p, p0 in terms]
        super().step(gradients)
