"""What ReTTA's score matching costs at worst: when the filter keeps every sample."""

from functools import partial
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from tta.adapter.adapter import adapt
from tta.derivatives.ssm_losses import by_definition
from tta.files import RESULTS
from tta.hardware import choose_device, peak_bytes
from tta.methods.retta import RettaOnDeyo
from tta.models.architectures.preactivation import PreActivationResNet
from tta.models.architectures.resnet import CifarResNet
from tta.speed.measure import interleaved_seconds, measuring

_KEEP_ALL: dict[str, Any] = {"entropy_margin": 99.0, "plpd_threshold": -1.0}
_ROUNDS = 3


class _WithoutJets(RettaOnDeyo):
    def ssm_loss(self, images: Tensor, v: Tensor, shares: Tensor, scale: float) -> Tensor:
        form, sign = self.options.score_matching, self.options.hessian_sign
        return by_definition(self.network, images, v, shares, form, sign, scale)


def costs(model: nn.Module, images: Tensor) -> dict[str, float]:
    contenders = {
        "tent": adapt(model, "tent"),
        "by jets": adapt(model, "retta", **_KEEP_ALL),
        "by jets, corrected sign": adapt(model, "retta", hessian_sign="corrected", **_KEEP_ALL),
        "by the definition": adapt(model, _WithoutJets, **_KEEP_ALL),
    }
    seconds = interleaved_seconds(contenders, [images[:64]] * (1 + _ROUNDS))
    tent = seconds.pop("tent")
    return {
        "TENT, ms": 1000 * np.median(tent),
        **{way: np.median(np.divide(own, tent)) for way, own in seconds.items()},
        **{f"MiB at {n}": round(_added_bytes(model, images[:n]) / 2**20) for n in (64, 256)},
    }


def _added_bytes(model: nn.Module, images: Tensor) -> int:
    adapters = (adapt(model, "retta", ssm_weight=weight, **_KEEP_ALL) for weight in (None, 0))
    with_it, without = (peak_bytes(partial(adapter, images), images.device) for adapter in adapters)
    return with_it - without


def main() -> None:
    networks = {
        "ResNet-26": (CifarResNet(10, rotation_head=False), 32),
        "ResNet-26 (GroupNorm)": (PreActivationResNet(10), 32),
        "ViT-Tiny at 64 px": (timm.create_model("vit_tiny_patch16_224", img_size=64), 64),
    }
    device = choose_device("auto")
    with measuring("score_matching", device, RESULTS / "benchmark.json") as part:
        part["rows"] = [
            {"name": name} | costs(model.to(device), torch.randn(256, 3, side, side).to(device))
            for name, (model, side) in networks.items()
        ]
        part["title"] = "The cost of score matching"
        part["caption"] = (
            "ReTTA's time against TENT's, on 64 images that are all kept, with random weights; "
            f"medians of {_ROUNDS} rounds. MiB is the most that score matching adds to the memory "
            "of DeYO with TCC, at that batch size."
        )


if __name__ == "__main__":
    main()
