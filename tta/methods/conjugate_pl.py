import torch.nn.functional as F
from torch import Tensor

from tta.methods.base import Learner
from tta.methods.options import LearnerOptions, Positive, Weight, norm_low_in_ttab


class ConjugatePl(Learner):
    """Self-training on conjugate pseudo-labels. Goyal et al., NeurIPS 2022, Section 4.

    L = logsumexp z − y·z + ε·y·(1 − p), where (I + ε·diag p − ε·ppᵀ) y = p. At ε = 0 it is H.
    """

    title = "Conjugate PL"

    class Options(LearnerOptions):
        temperature: Positive = 1.0
        epsilon: Weight = 0.0  # of the PolyLoss that trained the source model

    options: Options
    defaults = {"trainable": "norm_low"}
    protocols = {"ttab": {"trainable": norm_low_in_ttab}}

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images) / self.options.temperature  # also what it reports

    def loss(self, logits: Tensor) -> Tensor:
        z, p, epsilon = logits, logits.softmax(1), self.options.epsilon
        y = F.normalize(p / (1 + epsilon * p), p=1)  # the system's solution, by Sherman–Morrison
        return (z.logsumexp(1) - (y * z).sum(1) + epsilon * (y * (1 - p)).sum(1)).mean()
