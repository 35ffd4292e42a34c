import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tta.layers import norms
from tta.losses import cross_entropy
from tta.methods.consistency import MeanTeacher, TeacherOptions
from tta.methods.options import PROTOCOLS, Count


@dataclass(eq=False)
class Item:
    image: Tensor
    uncertainty: float
    arrival: int


class TimelyMemory:
    """A class-balanced memory that gives up old and uncertain samples first."""

    def __init__(self, capacity: int, classes: int) -> None:
        self.capacity, self.clock = capacity, 0
        self.by_class: list[list[Item]] = [[] for _ in range(classes)]

    def items(self) -> list[Item]:
        return [item for items in self.by_class for item in items]

    def age(self, item: Item) -> float:
        return (self.clock - item.arrival) / self.capacity

    def score(self, item: Item) -> float:
        return 1 / (1 + math.exp(-self.age(item))) + item.uncertainty / math.log(len(self.by_class))

    def offer(self, image: Tensor, label: int, uncertainty: float) -> None:
        own, new = self.by_class[label], Item(image.clone(), uncertainty, self.clock)
        under_quota = len(own) < self.capacity / len(self.by_class)
        if under_quota and len(self.items()) < self.capacity:
            own.append(new)
        else:
            most = max(map(len, self.by_class))
            groups = (
                [items for items in self.by_class if len(items) == most] if under_quota else [own]
            )
            rivals = [(item, group) for group in groups for item in group]
            worst, group = max(reversed(rivals), key=lambda rival: self.score(rival[0]))
            if self.score(worst) > self.score(new):
                group.remove(worst)
                own.append(new)
        self.clock += 1


class Rotta(MeanTeacher):
    """A mean teacher on a timely memory, with slowly moving statistics.

    Yuan et al., CVPR 2023, Section 3.
    """

    title = "RoTTA"

    class Options(TeacherOptions):
        memory_size: Count = 64
        update_every: Count = 64

    options: Options
    defaults = {"trainable": "batch_norm", "optimizer": "adam", "lr": 1e-3}
    protocols = {"standard": PROTOCOLS["standard"]}
    replaces_its_tensors_in = ("memory",)
    mode = norms.STORED

    def setup(self) -> None:
        super().setup()
        self.memory = TimelyMemory(self.options.memory_size, self.network.classes)

    def __call__(self, images: Tensor) -> Tensor:
        self.network.require_first_size(images)
        logits = self.teacher(images, self.mode)
        p = logits.softmax(1)
        uncertainties = -(p * (p + 1e-6).log()).sum(1)
        for sample in zip(images, p.argmax(1).tolist(), uncertainties.tolist(), strict=True):
            self.memory.offer(*sample)
            if self.memory.clock % self.options.update_every == 0:
                self.learn_from_memory()
        return logits

    def learn_from_memory(self) -> None:
        items, mode = self.memory.items(), norms.moving_average(0.05)
        images = torch.stack([item.image for item in items])
        target, logits = self.teacher(images, mode), self.network(self.augment(images), mode)
        losses = cross_entropy(target, logits)
        timeliness = losses.new_tensor([-self.memory.age(item) for item in items]).sigmoid()
        self.step(self.gradients(self.with_terms((timeliness * losses).mean(), logits)))
