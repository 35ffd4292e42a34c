import torch.nn.functional as F
from torch import Tensor

from tta.losses import entropy, mean_over
from tta.methods.base import Learner, Need
from tta.methods.options import Count, LearnerOptions, Weight, by_classes, share_of_max_entropy


def misalignment(cosines: Tensor, p: Tensor, candidates: int) -> Tensor:
    """How far each sample's features are from the classifier's rows for its likeliest classes."""
    top_p, likeliest = p.topk(min(candidates, p.shape[1]))
    top = cosines.gather(1, likeliest)
    spread = top.std(1, correction=0, keepdim=True) + 1e-8
    by_angle = ((top - top.mean(1, keepdim=True)) / spread).softmax(1)
    target = 0.7 * by_angle + 0.3 * F.normalize(top_p, p=1)
    return cosines.logsumexp(1) - (target * top.exp()).sum(1).log()


class Nctta(Learner):
    """Entropy of sure samples, whose features turn towards the classifier's rows.

    Neural collapse in test-time adaptation. Chen et al., CVPR 2026.
    """

    title = "NCTTA"

    class Options(LearnerOptions):
        entropy_margin: Weight  # in nats
        candidates: Count
        alignment_weight: Weight = 5.0

    options: Options
    defaults = {"entropy_margin": share_of_max_entropy(0.4), "candidates": by_classes(3, 10, 10)}
    requires = (Need.CLASSIFIER, Need.WHOLE_IMAGE)

    def loss(self, logits: Tensor) -> Tensor:
        o, entropies = self.options, entropy(logits)
        rows = self.classifier_weight.detach().to(logits)
        cosines = F.normalize(self.features) @ F.normalize(rows).T
        to_predicted = cosines.detach().gather(1, logits.argmax(1, keepdim=True))[:, 0]
        distance = (2 - 2 * to_predicted).clamp(min=0).sqrt()  # between the two unit vectors
        weights = (o.entropy_margin - entropies.detach()).exp() + 5 / (1 + distance)
        losses = entropies + o.alignment_weight * misalignment(
            cosines, logits.softmax(1), o.candidates
        )
        sure = entropies < o.entropy_margin
        self.log["kept"] = sure.float().mean()
        return mean_over(weights * losses, sure)
