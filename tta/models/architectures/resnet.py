"""The CIFAR ResNet of He et al. (2016), with the rotation head of Sun et al. (2020)."""

import copy
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

NormFactory = Callable[[int], nn.Module]
NORMS: dict[str, NormFactory] = {"batch": nn.BatchNorm2d, "group": partial(nn.GroupNorm, 8)}


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, norm: NormFactory) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = norm(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = norm(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(OrderedDict(conv=projection, bn=norm(outputs)))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(x)).relu_()
        return self.bn2(self.conv2(hidden)).add_(self.downsample(x)).relu_()


class GlobalPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        # In this order the gradient is channels-last; otherwise norm layers take a slow path.
        return x.permute(0, 2, 3, 1).mean((1, 2))


def _stage(inputs: int, outputs: int, stride: int, blocks: int, norm: NormFactory) -> nn.Sequential:
    rest = (Block(outputs, outputs, 1, norm) for _ in range(blocks - 1))
    return nn.Sequential(Block(inputs, outputs, stride, norm), *rest)


class CifarResNet(nn.Module):
    """Three stages of `blocks` basic blocks: 4 gives ResNet-26. Key names are TTAB's."""

    def __init__(
        self,
        classes: int,
        blocks: int = 4,
        norm: str = "batch",
        rotation_head: bool = True,
        bias: bool = False,
    ) -> None:
        super().__init__()
        make_norm = NORMS[norm]
        self.conv1 = nn.Conv2d(3, 16, 3, padding=1, bias=False)
        self.bn1 = make_norm(16)
        self.layer1 = _stage(16, 16, 1, blocks, make_norm)
        self.layer2 = _stage(16, 32, 2, blocks, make_norm)
        self.layer3 = _stage(32, 64, 2, blocks, make_norm)
        self.pool: nn.Module = GlobalPool()
        self.classifier = nn.Linear(64, classes, bias=bias)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")
        nn.init.normal_(self.classifier.weight, std=0.01)
        if rotation_head:
            self.rotation_head: nn.Module = nn.Sequential(
                copy.deepcopy(self.layer3),
                GlobalPool(),
                nn.Linear(64, 4, bias=False),
            )

    def trunk(self, images: Tensor) -> Tensor:
        """What the classifier and the rotation head share."""
        return self.layer2(self.layer1(self.bn1(self.conv1(images)).relu_()))

    def features(self, images: Tensor) -> Tensor:
        return self.pool(self.layer3(self.trunk(images)))

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images))

    @property
    def rotation_logits(self) -> Callable[[Tensor], Tensor]:
        """From images to logits for 0 to 3 quarter turns anticlockwise.

        A network without the head lacks this attribute too, which is how TTT can tell.
        """
        head = self.rotation_head
        shared = self.features if isinstance(head, nn.Linear) else self.trunk
        return lambda images: head(shared(images))
