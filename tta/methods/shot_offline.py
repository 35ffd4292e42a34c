import math
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from tta.augmentations.batches import crop_and_flip
from tta.layers import norms
from tta.methods.base import Learner, Need
from tta.methods.options import Count, LearnerOptions, Weight
from tta.methods.shot import information_maximisation


def cluster_labels(logits: Tensor, features: Tensor) -> Tensor:
    """Label each sample by the nearest class centroid, found first from soft, then hard labels."""
    directions = F.normalize(F.pad(features, (0, 1), value=1))
    memberships, labels = logits.softmax(1), logits.argmax(1)
    candidates = labels.unique()
    for _ in range(2):
        centroids = memberships.T @ directions / (1e-8 + memberships.sum(0)[:, None])
        labels = candidates[(directions @ F.normalize(centroids[candidates]).T).argmax(1)]
        memberships = F.one_hot(labels, logits.shape[1]).to(directions)
    return labels


class OfflineShot(Learner):
    """SHOT as its authors ran it: epochs over the whole target set.

    Liang et al., ICML 2020, Eq. 3 to 7.
    """

    title = "SHOT (offline)"

    class Options(LearnerOptions):
        pseudo_label_weight: Weight = 0.3
        epochs: Count = 15
        batch_size: Count = 64
        weight_decay: Weight = 1e-3
        augmentation: Literal["crop_and_flip", "none"] = "crop_and_flip"
        label_augmented: bool = False

    options: Options
    defaults = {"trainable": "feature_extractor", "optimizer": "nesterov", "lr": 1e-3}
    protocols = {
        "ttab": {
            "pseudo_label_weight": 0.09,  # TTAB applies the 0.3 twice
            "epochs": 10,
            "batch_size": 32,
            "weight_decay": 0.0,
            "label_augmented": True,
        }
    }
    requires = (Need.CLASSIFIER, Need.WHOLE_IMAGE)
    offline = True
    mode = norms.STORED

    @classmethod
    def needs(cls, options: Options) -> set[Need]:  # type: ignore[override]
        augments = options.augmentation != "none"
        return super().needs(options) | ({Need.PICTURES} if augments else set())

    def __call__(self, images: Tensor) -> Tensor:
        o, (group,) = self.options, self.optimizer.param_groups
        group["weight_decay"] = o.weight_decay
        per_epoch = math.ceil(len(images) / o.batch_size)
        for epoch in range(o.epochs):
            labels = cluster_labels(*self.describe(images, o.label_augmented))
            batches = torch.randperm(len(images), generator=self.generator).split(o.batch_size)
            for step, batch in enumerate(batches, start=epoch * per_epoch + 1):
                group["lr"] = o.lr * (1 + 10 * step / (o.epochs * per_epoch)) ** -0.75
                logits = self.network(self.augment(images[batch]), norms.training())
                fit = F.cross_entropy(logits, labels[batch])
                loss = information_maximisation(logits) + o.pseudo_label_weight * fit
                self.step(self.gradients(self.with_terms(loss, logits)))
        return self.describe(images, augmented=False)[0]

    def augment(self, images: Tensor) -> Tensor:
        if self.options.augmentation == "none":
            return images
        padding = min(images.shape[2:]) // 8  # 4 px on CIFAR
        return self.network.augmented(images, lambda x: crop_and_flip(x, padding, self.generator))

    @torch.no_grad()
    def describe(self, images: Tensor, augmented: bool) -> tuple[Tensor, Tensor]:
        """Logits and features of the whole set."""
        outputs = [
            self.network.with_features(self.augment(batch) if augmented else batch, self.mode)
            for batch in images.split(self.options.batch_size)
        ]
        logits, features = map(torch.cat, zip(*outputs, strict=True))
        return logits, features
