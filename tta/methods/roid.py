import torch.nn.functional as F
from torch import Tensor

from tta.losses import entropy, symmetric_cross_entropy
from tta.methods.consistency import AugmentingLearner, AugmentingOptions
from tta.methods.options import Count, Share


def soft_likelihood_ratio(logits: Tensor) -> Tensor:
    p = logits.softmax(1).clamp(max=0.99)
    return -(p * (p / (1 - p) + 1e-5).log()).sum(1)


def _minmax(values: Tensor) -> Tensor:
    return (values - values.min()) / (values.max() - values.min())


class SelfTrainingOptions(AugmentingOptions):
    weight_momentum: Share = 0.99


class SelfTraining(AugmentingLearner):
    """ROID's step: learn from sure and unusual answers, then move back towards the source."""

    options: SelfTrainingOptions
    protocols = {"imagenet": {"optimizer": "nesterov", "lr": 2.5e-4}}

    def setup(self) -> None:
        classes = self.network.classes
        self.mean_prediction = self.network.example.new_full((classes,), 1 / classes)

    def learn(self, images: Tensor, logits: Tensor, batch_size: int) -> None:
        p = logits.detach().softmax(1)
        diversity = _minmax(1 - F.cosine_similarity(p, self.mean_prediction[None]))
        weights = (3 * diversity * _minmax(-entropy(logits.detach()))).exp()
        kept = (diversity >= diversity.mean()) & weights.isfinite()  # 0/0 when all are equal
        self.mean_prediction = self.mean_prediction.lerp(p.mean(0), 0.1)
        (rows,) = kept.nonzero(as_tuple=True)  # a GPU would wait at each use of the mask
        self.log["kept"] = len(rows) / len(kept)
        if len(rows):
            z, augmented = logits[rows], self.forward(self.augment(images[rows], degrade=False))
            losses = soft_likelihood_ratio(z) + symmetric_cross_entropy(z, augmented)
            loss = (weights[rows] * losses).sum() / batch_size
            self.step(self.gradients(self.with_terms(loss, logits)))

    def after_step(self) -> None:
        self.move_towards(self.source_parameters, 1 - self.options.weight_momentum)


class Roid(SelfTraining):
    """Weighted self-training, a pull towards the source, and a class prior on the prediction.

    Marsden et al., WACV 2024, Section 4.
    """

    title = "ROID"

    class Options(SelfTrainingOptions):
        batch_size: Count  # divides the loss, also in a short last batch

    options: Options
    defaults = {"batch_size": lambda s: s.batch_size}

    def __call__(self, images: Tensor) -> Tensor:
        logits = self.forward(images)
        self.learn(images, logits, self.options.batch_size)
        marginal = logits.detach().softmax(1).mean(0)
        smoothing = 1 / min(logits.shape) / marginal.max()
        return logits.detach() * (marginal + smoothing) / (1 + smoothing * logits.shape[1])
