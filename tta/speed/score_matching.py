"""What ReTTA's score matching costs at worst: when the filter keeps every sample."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tta.adapter.adapter import adapt
from tta.derivatives.ssm_losses import by_definition
from tta.launch.meters import interleaved_seconds, peak_bytes
from tta.methods.retta import RettaOnDeyo
from tta.models.architectures.preactivation import PreActivationResNet
from tta.models.architectures.resnet import CifarResNet

_KEEP_ALL: dict[str, Any] = {"entropy_margin": 99.0, "plpd_threshold": -1.0}


class _WithoutJets(RettaOnDeyo):
    def ssm_loss(self, images: Tensor, v: Tensor, shares: Tensor, scale: float) -> Tensor:
        form, sign = self.options.score_matching, self.options.hessian_sign
        return by_definition(self.network, images, v, shares, form, sign, scale)


def time_score_matching(device: torch.device, rounds: int, toys: bool) -> list[dict[str, Any]]:
    import timm

    networks = {
        "ResNet-26": (CifarResNet(10, rotation_head=False), 32),
        "ResNet-26 (GroupNorm)": (PreActivationResNet(10), 32),
        "ViT-Tiny at 64 px": (timm.create_model("vit_tiny_patch16_224", img_size=64), 64),
    }
    if toys:
        networks = {"ResNet-8 (GroupNorm)": (PreActivationResNet(10, blocks=1), 8)}
    rows = []
    for network, (model, side) in networks.items():
        images = torch.randn(256, 3, side, side, device=device)
        contenders = {
            "tent": adapt(model.to(device), "tent"),
            "jets": adapt(model, "retta", hessian_sign="corrected", **_KEEP_ALL),
            "printed": adapt(model, "retta", **_KEEP_ALL),
            "definition": adapt(model, _WithoutJets, **_KEEP_ALL),
        }
        seconds = interleaved_seconds(contenders, [images[:64]] * (1 + rounds))
        added = {batch: _added_bytes(model, images[:batch]) for batch in (64, 256)}
        rows.append({"network": network, "seconds": seconds, "added_bytes": added})
    return rows


def _added_bytes(model: nn.Module, images: Tensor) -> int:
    adapters = (adapt(model, "retta", ssm_weight=weight, **_KEEP_ALL) for weight in (None, 0))
    with_it, without = (peak_bytes(partial(adapter, images), images.device) for adapter in adapters)
    return with_it - without
