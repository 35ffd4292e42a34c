from torch import Tensor, nn

from tta.losses import cross_entropy, entropy
from tta.methods.base import Learner, Need
from tta.methods.options import LearnerOptions, Weight


class ZeroSiam(Learner):
    """Entropy behind a trained matrix, whose answers must stay near the model's own.

    L = mean H(q) + KL(p‖q) + KL(q‖p), where q comes from the features times the matrix, and p is
    the model's answer, with no gradient. Chen et al., ICLR 2026.
    """

    title = "ZeroSiam"

    class Options(LearnerOptions):
        predictor_pace: Weight  # the matrix's learning rate, over that of the norm layers

    options: Options
    defaults = {"predictor_pace": lambda s: 1.0 if s.transformer else 10.0}
    requires = (Need.CLASSIFIER, Need.WHOLE_IMAGE)

    def setup(self) -> None:
        width = self.classifier_weight.shape[1]
        predictor = nn.Linear(width, width, bias=False)
        nn.init.eye_(predictor.weight)
        self.predictor = self.train_also(predictor, self.options.predictor_pace * self.options.lr)

    def loss(self, logits: Tensor) -> Tensor:
        own, predicted = logits.detach(), self.classify(self.predictor(self.features))
        # KL(a‖b) is the cross-entropy less H(a), so H(q) cancels.
        return cross_entropy(own, predicted) + cross_entropy(predicted, own) - entropy(own)
