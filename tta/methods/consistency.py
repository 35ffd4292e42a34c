"""Learning from augmented views: CoTTA's augmentation, and a mean teacher."""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tta.layers.network import Network
from tta.methods.base import Learner, Need
from tta.methods.options import LearnerOptions, Share


def distort(pixels: Tensor, rng: np.random.Generator, degrade: bool = True) -> Tensor:
    """Random colour, warp and mirror, one draw for the whole batch, on pixels in [0, 1].

    CoTTA's version also blurs and adds noise. ROID's (`degrade=False`) pads by reflection instead.
    """
    from torchvision.transforms.v2 import InterpolationMode
    from torchvision.transforms.v2 import functional as T

    colour_changes = [
        lambda x: T.adjust_brightness(x, rng.uniform(0.6, 1.4)),
        lambda x: T.adjust_contrast(x, rng.uniform(0.7, 1.3)),
        lambda x: T.adjust_saturation(x, rng.uniform(0.5, 1.5)),
        lambda x: T.adjust_hue(x, rng.uniform(-0.06, 0.06)),
        lambda x: T.adjust_gamma(x.clamp(1e-8, 1), rng.uniform(0.7, 1.3)),
    ]
    x = pixels.clamp(0, 1).contiguous()
    for index in rng.permutation(len(colour_changes)):
        x = colour_changes[index](x)
    height, width = pixels.shape[2:]
    x = F.pad(x, (width // 2,) * 2 + (height // 2,) * 2, "replicate" if degrade else "reflect")
    shift = [round(rng.uniform(-1, 1) * side / 16) for side in (x.shape[3], x.shape[2])]
    angle, scale = rng.uniform(-15, 15), rng.uniform(0.9, 1.1)
    x = T.affine(x, angle, shift, scale, [0.0, 0.0], InterpolationMode.BILINEAR)
    if degrade:
        x = T.gaussian_blur(x, [5, 5], [rng.uniform(0.001, 0.5)])
    x = T.center_crop(x, [height, width])
    if rng.random() < 0.5:
        x = x.flip(-1)
    if degrade:
        noise = torch.from_numpy(rng.standard_normal(tuple(x.shape), np.float32))
        x = x + 0.005 * noise.to(x, non_blocking=True)
    return x.clamp(0, 1)


class AugmentingOptions(LearnerOptions):
    augmentation: Literal["random", "mirror"] = "random"


class AugmentingLearner(Learner):
    options: AugmentingOptions
    requires = (Need.WHOLE_IMAGE,)

    @classmethod
    def needs(cls, options: AugmentingOptions) -> set[Need]:  # type: ignore[override]
        distorts = options.augmentation == "random"
        return super().needs(options) | ({Need.PICTURES} if distorts else set())

    def augment(self, images: Tensor, degrade: bool = True) -> Tensor:
        if self.options.augmentation == "mirror":
            return images.flip(-1)
        return self.network.augmented(images, lambda x: distort(x, self.rng, degrade))


class TeacherOptions(AugmentingOptions):
    teacher_momentum: Share = 0.999


class MeanTeacher(AugmentingLearner):
    """The model is the student. A moving average of its parameters predicts and teaches."""

    options: TeacherOptions

    def exported(self) -> Network:
        return self.teacher.frozen_copy()

    def setup(self) -> None:
        self.teacher = self.network.frozen_copy()
        self.teacher.changing += self.teacher.model.parameters()  # by averaging, with no gradient

    def after_step(self) -> None:
        pairs = zip(self.teacher.model.parameters(), self.network.model.parameters(), strict=True)
        for averaged, student in pairs:
            if student.requires_grad:
                averaged.lerp_(student, 1 - self.options.teacher_momentum)
