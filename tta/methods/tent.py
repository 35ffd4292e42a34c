from torch import Tensor

from tta.losses import entropy
from tta.methods.base import Learner


class Tent(Learner):
    """Minimise the mean entropy over the norm layers' scale and shift. Wang et al., ICLR 2021.

    L = mean H (Eq. 2 in AEA).
    """

    title = "TENT"

    def loss(self, logits: Tensor) -> Tensor:
        return entropy(logits).mean()
