"""The pre-activation CIFAR ResNet (He et al., 2016) with GroupNorm, as in MEMO's checkpoint."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tta.models.architectures.resnet import GlobalPool

_GROUPS = 8


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.halves = outputs != inputs  # the image's sides, as it doubles the channels
        self.bn1 = nn.GroupNorm(_GROUPS, inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 2 if self.halves else 1, padding=1, bias=False)
        self.bn2 = nn.GroupNorm(_GROUPS, outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.conv1(self.bn1(x).relu_())
        change = self.conv2(self.bn2(hidden).relu_())
        if self.halves:
            pooled = F.avg_pool2d(x, 2, ceil_mode=True)
            x = torch.cat([pooled, torch.zeros_like(pooled)], 1)
        return x + change


def _stage(inputs: int, outputs: int, blocks: int) -> nn.Sequential:
    rest = (Block(outputs, outputs) for _ in range(blocks - 1))
    return nn.Sequential(Block(inputs, outputs), *rest)


class PreActivationResNet(nn.Module):
    """Three stages of `blocks` blocks: 4 gives ResNet-26. Key names are those of MEMO's file."""

    def __init__(self, classes: int, blocks: int = 4) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        self.layer1 = _stage(16, 16, blocks)
        self.layer2 = _stage(16, 32, blocks)
        self.layer3 = _stage(32, 64, blocks)
        self.bn = nn.GroupNorm(_GROUPS, 64)
        self.pool = GlobalPool()
        self.fc = nn.Linear(64, classes)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.layer3(self.layer2(self.layer1(self.conv1(images))))
        return self.fc(self.pool(self.bn(maps).relu_()))
