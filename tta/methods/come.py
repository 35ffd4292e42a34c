import math
from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from tta.methods.base import Learner
from tta.methods.eata import Eata
from tta.methods.options import LearnerOptions


def opinion_entropy(logits: Tensor) -> Tensor:
    """The entropy of K beliefs and one mass for "I do not know", with the logits' length held."""
    length = logits.norm(dim=1, keepdim=True).clamp(min=1e-12)
    evidence = logits * length.detach() / length
    masses = F.pad(evidence, (0, 1), value=math.log(logits.shape[1])).softmax(1) + 1e-7
    return -(masses * masses.log()).sum(1)


class ComeOnTent(Learner):
    """Minimise an entropy that has room for "don't know". Zhang et al., ICLR 2025, Section 4."""

    title = "COME"

    class Options(LearnerOptions):
        base: Literal["tent"] = "tent"

    def loss(self, logits: Tensor) -> Tensor:
        return opinion_entropy(logits).mean()


class ComeOnEata(Eata):
    """COME's entropy in EATA's filter, weights and loss."""

    title = "COME"
    uncertainty = staticmethod(opinion_entropy)

    class Options(Eata.Options):
        base: Literal["eata"] = "eata"
