"""The source models by name: what each is, and how it is trained."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal


@dataclass(frozen=True)
class Recipe:
    """Everything that determines a source model. It is stored with the weights and in each record.

    The optimiser is SGD with momentum 0.9. The weights kept are those after the last step.
    """

    dataset: str
    blocks: int  # per stage
    epochs: int
    lr: float
    schedule: Literal["one_cycle", "steps"]
    rotations: float  # rotated copies per training image, for the rotation head
    rotation_weight: float = 1.0
    restart_epoch: int | None = None  # a second cycle starts here, without momentum
    restart_lr: float | None = None
    norm: Literal["batch", "group"] = "batch"
    batch_size: int = 128
    shards: int = 1  # parts of a batch, each with its own BatchNorm statistics and CPU core
    weight_decay: float = 5e-4
    crop_and_flip: bool = True
    seed: int = 2022
    revision: int = 1  # raise it when the same recipe would train another model
    transformer: ClassVar[bool] = False

    @property
    def architecture(self) -> str:
        return f"ResNet-{6 * self.blocks + 2}" + (" (GroupNorm)" if self.norm == "group" else "")

    def lr_at(self, epoch: float) -> float:
        """The learning rate after that many epochs."""
        peak, start, end = self.lr, 0, self.restart_epoch or self.epochs
        if self.restart_lr and epoch >= end:
            peak, start, end = self.restart_lr, end, self.epochs
        progress = (epoch - start) / (end - start)
        if self.schedule == "one_cycle":
            return peak * min(progress / 0.15, (1 - progress) / 0.85)
        return peak * 0.1 ** ((progress >= 75 / 150) + (progress >= 125 / 150))


@dataclass(frozen=True)
class Pretrained:
    """Published weights, by their timm name with its tag. They bring their own preprocessing."""

    timm_name: str
    architecture: str
    transformer: bool = False
    norm: Literal["batch", "group", "layer"] = "batch"
    revision: int = 1


# TTAB's pre-training, on which AEA builds.
_FULL = Recipe("cifar10", blocks=4, epochs=150, lr=0.1, schedule="steps", rotations=4)
# What two CPU cores can afford. So few rotations give a noisy gradient, hence the lower weight.
_SHORT = replace(
    _FULL, epochs=18, lr=0.15, schedule="one_cycle", rotations=0.125, rotation_weight=0.25, shards=2
)

MODELS: dict[str, Recipe | Pretrained] = {
    "resnet8_digits": replace(
        _SHORT,
        dataset="digits",
        blocks=1,
        epochs=5,
        lr=0.1,
        batch_size=64,
        shards=1,
        crop_and_flip=False,
    ),
    # One cycle leaves it underfitted, just over our limit of 10 % clean error.
    "resnet26_cifar10": replace(_SHORT, epochs=28, restart_epoch=18, restart_lr=0.05),
    "resnet26_cifar10_full": _FULL,
    "resnet26_cifar100": replace(_SHORT, dataset="cifar100", epochs=26),
    "resnet26_cifar100_full": replace(_FULL, dataset="cifar100"),
    "resnet50_imagenet": Pretrained("resnet50.tv_in1k", "ResNet-50"),
}
