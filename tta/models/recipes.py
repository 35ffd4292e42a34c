"""What a source model is: a recipe to train it by, or weights that others published."""

from dataclasses import dataclass
from typing import Literal

Norm = Literal["batch", "group", "layer"]

_BACKBONES = {
    "test_resnet": "toy ResNet",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "vit_tiny_patch16_224": "ViT-Ti/16",
    "vit_small_patch16_224": "ViT-S/16",
}


@dataclass(frozen=True)
class Recipe:
    """Everything that determines a source model. It is stored with the weights and in each record.

    LayerNorm means a ViT, trained by AdamW; the other norms a ResNet, trained by SGD with momentum
    0.9. `muon` replaces either. The weights kept are those after the last step. A new field
    defaults to None, which keeps the names of old records.
    """

    dataset: str
    blocks: int  # per stage of a ResNet, or in all of a ViT; 0 with a backbone
    epochs: int
    lr: float
    schedule: Literal["one_cycle", "steps"]
    rotations: float  # rotated copies per training image, for the rotation head; 0 for no head
    rotation_weight: float = 1.0
    restart_epoch: int | None = None  # a second cycle starts here, without momentum
    restart_lr: float | None = None
    norm: Norm = "batch"
    width: int | None = None  # of a ViT
    batch_size: int = 128
    shards: int = 1  # parts of a batch, each with its own BatchNorm statistics
    weight_decay: float = 5e-4
    crop_and_flip: bool = True
    seed: int = 2022
    revision: int = 1  # raise it when the same recipe would train another model
    backbone: str | None = None  # a timm model; with a tag, training starts from those weights
    backbone_share: float | None = None  # of the rate, for all but the new linear layers
    side: int | None = None  # the backbone sees images resized to this shorter side
    output_stride: int | None = None  # makes it a segmenter, by dilating its last stages
    domain: str | None = None  # the only one that it learns from
    images_per_epoch: int | None = None  # a random part, so that a long training saves often
    label_smoothing: float | None = None
    jitter: bool | None = None  # random resized crops, flips, colour jitter and greyscale
    muon: bool | None = None
    balanced: bool | None = None  # the loss gives more weight to the pixels of rare classes

    @property
    def fine_tuned(self) -> bool:
        return "." in (self.backbone or "")

    @property
    def transformer(self) -> bool:
        return self.norm == "layer"

    @property
    def architecture(self) -> str:
        if self.backbone:
            name = _BACKBONES[self.backbone.split(".")[0]]
            return f"dilated {name}" if self.output_stride else name
        if self.transformer:
            return f"ViT ({self.blocks} blocks of width {self.width})"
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
    norm: Norm = "batch"
    statistics_of: str | None = None  # a dataset to normalise by, where a paper ignored their own
    revision: int = 1


@dataclass(frozen=True)
class WeightFile:
    """Published weights that no hub serves: a file in the data folder."""

    file: str
    architecture: str
    url: str
    transformer: bool = False
    norm: Norm = "batch"
    revision: int = 1


@dataclass(frozen=True)
class OwnModel:
    """A module that a user gave, known by hashes of its weights and of its layers and code."""

    weights: str
    structure: str
    architecture: str
    transformer: bool
    norm: Norm
    mean: tuple[float, ...]
    std: tuple[float, ...]


Source = Recipe | Pretrained | WeightFile | OwnModel
