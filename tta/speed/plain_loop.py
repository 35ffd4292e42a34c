"""TENT and AEA as other code bases run them: the yardstick of `tta benchmark`.

Float32, the default memory layout, autograd and `torch.optim.SGD`, under the `ttab` protocol.
Each of three switches, a line of PyTorch, may make it faster.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from tta.losses import entropy, lcs, sfea
from tta.methods.options import LCS_THRESHOLD
from tta.models.architectures.resnet import CifarResNet


def plain_adapter(
    source: nn.Module,
    method: str,
    channels_last: bool = False,
    bfloat16: bool = False,
    compiled: bool = False,
) -> Callable[[Tensor], Tensor]:
    model = copy.deepcopy(source).train().requires_grad_(False)
    if isinstance(model, CifarResNet):  # its own pooling is tuned for channels-last
        model.pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.requires_grad_(True)
            layer.track_running_stats = False
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model.to(memory_format=layout)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(trained, lr=1e-3, momentum=0.9, nesterov=True)
    weight = next(layer.weight for layer in model.children() if isinstance(layer, nn.Linear))
    threshold = LCS_THRESHOLD.of(len(weight))
    forward = torch.compile(model) if compiled else model

    def step(images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=bfloat16):
            logits = forward(images.contiguous(memory_format=layout))
        loss = entropy(logits).mean()
        if method == "aea":
            loss = loss + sfea(logits) + 25 * lcs(logits, weight, threshold)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return logits.detach()

    return step
