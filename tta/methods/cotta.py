import torch
from torch import Tensor

from tta.losses import cross_entropy, symmetric_cross_entropy
from tta.methods.consistency import MeanTeacher, TeacherOptions
from tta.methods.options import Count, Share, by_classes

_ON_CIFAR10 = {"confidence_threshold": 0.92, "restore_probability": 0.01, "symmetric": False}
_ON_IMAGENET = {"confidence_threshold": 0.1, "restore_probability": 0.001, "symmetric": True}


class Cotta(MeanTeacher):
    """A mean teacher that averages over augmentations when the source model is unsure.

    Wang et al., CVPR 2022, Eq. 1 to 8.
    """

    title = "CoTTA"

    class Options(TeacherOptions):
        confidence_threshold: Share
        views: Count = 32
        symmetric: bool

    options: Options
    replaces_its_tensors_in = ("anchor",)
    defaults = {
        "trainable": "all",
        "confidence_threshold": by_classes(0.92, 0.72, 0.1),
        "restore_probability": by_classes(0.01, 0.01, 0.001),
        "symmetric": by_classes(False, False, True),
    }
    protocols = {
        "ttab": _ON_CIFAR10,
        "imagenet": {**_ON_IMAGENET, "optimizer": "nesterov", "lr": 0.01},
        "continual": {
            "optimizer": by_classes("adam", "adam", "nesterov"),
            "lr": by_classes(1e-3, 1e-3, 0.01),
        },
    }

    def setup(self) -> None:
        super().setup()
        self.anchor = self.network.frozen_copy()

    def __call__(self, images: Tensor) -> Tensor:
        o = self.options
        confidence = self.anchor(images, self.mode).softmax(1).amax(1).mean()
        unsure = bool(confidence < o.confidence_threshold)
        self.log["augmented"] = float(unsure)
        views = (self.augment(images) for _ in range(o.views)) if unsure else [images]
        target = torch.stack([self.teacher(view, self.mode) for view in views]).mean(0)
        loss = symmetric_cross_entropy if o.symmetric else cross_entropy
        logits = self.forward(images)
        self.step(self.gradients(self.with_terms(loss(target, logits).mean(), logits)))
        return target
