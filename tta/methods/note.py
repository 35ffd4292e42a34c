from collections import Counter, defaultdict

import numpy as np
import torch
from torch import Tensor

from tta.layers import norms
from tta.methods.base import Learner, Need
from tta.methods.options import Count, LearnerOptions, Weight

_MOMENTUM = 0.01  # of the running statistics


class BalancedReservoir:
    """Prediction-balanced reservoir sampling: even over classes, uniform over time within each."""

    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self.capacity, self.rng = capacity, rng
        self.held: dict[int, list[Tensor]] = defaultdict(list)
        self.offered: Counter[int] = Counter()

    def images(self) -> list[Tensor]:
        return [image for images in self.held.values() for image in images]

    def offer(self, image: Tensor, label: int) -> None:
        self.offered[label] += 1
        own = self.held[label]
        if len(self.images()) >= self.capacity:
            most = max(map(len, self.held.values()))
            if len(own) < most:
                largest = [images for images in self.held.values() if len(images) == most]
                largest[self.rng.integers(len(largest))].pop(self.rng.integers(most))
            elif self.rng.random() < len(own) / self.offered[label]:
                own.pop(self.rng.integers(most))
            else:
                return
        own.append(image.clone())  # a view would keep its whole batch alive


class Note(Learner):
    """Learn from a class-balanced memory. Gong et al., NeurIPS 2022, Eq. 4 and Algorithm 1."""

    title = "NOTE"

    class Options(LearnerOptions):
        memory_size: Count = 64
        # Off in TTAB. The authors also train their source model with it.
        instance_aware: bool = False
        shrink_width: Weight = 4.0  # κ

    options: Options
    requires = (Need.WHOLE_IMAGE,)
    replaces_its_tensors_in = ("memory",)
    mode = norms.STORED

    def setup(self) -> None:
        self.memory = BalancedReservoir(self.options.memory_size, self.rng)
        self.training_mode = norms.training(_MOMENTUM)
        if self.options.instance_aware:
            self.mode = norms.instance_aware(self.options.shrink_width)
            self.training_mode = norms.instance_aware(self.options.shrink_width, _MOMENTUM)

    def __call__(self, images: Tensor) -> Tensor:
        self.network.require_first_size(images)
        with torch.no_grad():
            logits = self.forward(images)
        for image, label in zip(images, logits.argmax(1).tolist(), strict=True):
            self.memory.offer(image, label)
        remembered = self.network(torch.stack(self.memory.images()), self.training_mode)
        p = remembered.softmax(1)
        loss = -(p * (p + 1e-6).log()).mean()  # over classes too: about H/K
        self.step(self.gradients(self.with_terms(loss, remembered)))
        return logits
