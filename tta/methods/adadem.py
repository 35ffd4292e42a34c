import torch
import torch.nn.functional as F
from torch import Tensor

from tta.methods.base import Learner
from tta.methods.options import LearnerOptions, Share


class AdaDem(Learner):
    """Adaptive decoupled entropy minimisation. Ma et al., NeurIPS 2025.

    L = mean −(p − M_ŷ)·z / δ. M_ŷ is the running mean of p over the samples predicted as ŷ, and δ
    is the length of the gradient of p·z, summed in absolute values. Neither has a gradient.
    """

    title = "AdaDEM"

    class Options(LearnerOptions):
        class_means: bool = True  # False leaves TENT, with each sample's gradient divided by δ
        mean_momentum: Share = 0.9

    options: Options

    def setup(self) -> None:
        if self.options.class_means:
            self.means = self.network.example.new_full((self.classes,) * 2, 1 / self.classes)

    def loss(self, logits: Tensor) -> Tensor:
        p, z = logits.softmax(1), logits.nan_to_num(neginf=0)  # a masked class has no share
        with torch.no_grad():
            delta = (p * (1 + z - (p * z).sum(1, keepdim=True))).abs().sum(1)
            usual = self.updated_means(p) if self.options.class_means else p.detach()
        return -((p - usual) * z).sum(1) / delta

    def updated_means(self, p: Tensor) -> Tensor:
        """M_ŷ for each sample, after this batch has entered it."""
        predicted = p.argmax(1)
        members = F.one_hot(predicted, self.classes).T.to(p)
        counts = members.sum(1, keepdim=True)
        moved = (members @ p / counts).lerp(self.means.to(p), self.options.mean_momentum)
        self.means = moved.where(counts > 0, self.means)
        return self.means[predicted]
