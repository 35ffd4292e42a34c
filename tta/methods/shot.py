from torch import Tensor

from tta.losses import entropy, mean_over, tcc
from tta.methods.base import Learner
from tta.methods.options import LearnerOptions, Share, Weight


def information_maximisation(logits: Tensor) -> Tensor:
    """Confident samples in a diverse batch: mean H + Σ p̄ ln p̄."""
    marginal = logits.softmax(1).mean(0)
    return entropy(logits).mean() + (marginal * (marginal + 1e-5).log()).sum()


class Shot(Learner):
    """Source hypothesis transfer, in TTAB's online form. Liang et al., ICML 2020, Eq. 3 and 7.

    Information maximisation plus confident pseudo-labels, on all but the classifier.
    """

    title = "SHOT"

    class Options(LearnerOptions):
        confidence_threshold: Share = 0.9
        pseudo_label_weight: Weight = 0.3

    options: Options
    defaults = {"trainable": "feature_extractor"}

    def loss(self, logits: Tensor) -> Tensor:
        confident = logits.detach().softmax(1).amax(1) > self.options.confidence_threshold
        self.log["kept"] = confident.float().mean()
        pseudo_labels = mean_over(tcc(logits), confident)
        return information_maximisation(logits) + self.options.pseudo_label_weight * pseudo_labels
