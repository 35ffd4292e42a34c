"""Stored steps of every method on a tiny network, and replaying them.

Each case in `trajectories.json` names its origin: the authors' code, or other people's "port", with
its commit; a separate implementation of the formulas ("specification"); or "this library" on a
CPU, for our own method and those whose random draws no other code shares.
"""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tta.adapter.adapter import adapt

Case = Mapping[str, Any]


@functools.cache
def trajectories() -> dict[str, Any]:
    """The `network`'s layers, and the `cases`."""
    return json.loads(Path(__file__).with_name("trajectories.json").read_bytes())


@functools.cache
def arrays() -> dict[str, Tensor]:
    with np.load(Path(__file__).with_name("trajectories.npz")) as file:
        return {name: torch.from_numpy(file[name]) for name in file.files}


def trained_toy() -> nn.Sequential:
    """A small BatchNorm ConvNet, trained on digits."""
    layers = [dict(layer) for layer in trajectories()["network"]]
    model = nn.Sequential(*(getattr(nn, layer.pop("type"))(**layer) for layer in layers))
    model.load_state_dict({key: arrays()[f"weights/{key}"] for key in model.state_dict()})
    return model


class WithRotationHead(nn.Module):
    """That network as TTT needs it. The head is untrained, and the same every time."""

    def __init__(self) -> None:
        super().__init__()
        layers = list(trained_toy())
        self.features, self.classifier = nn.Sequential(*layers[:-1]), layers[-1]
        self.rotation_head = nn.Linear(64, 4, bias=False)
        self.rotation_head.weight.data = torch.arange(256.0).sin().view(4, 64) / 8

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.features(images))

    def rotation_logits(self, images: Tensor) -> Tensor:
        return self.rotation_head(self.features(images))


def replay(case: Case, device: torch.device) -> tuple[Tensor, list[dict[str, float]]]:
    """The logits of each batch, on the CPU, and what the method logged."""
    model = WithRotationHead() if case["method"] == "ttt" else trained_toy()
    adapter = adapt(model.to(device), case["method"], case["protocol"], **case["options"])
    logits, logs = [], []
    for batch in arrays()[f"streams/{case['stream']}"]:
        logits.append(adapter(batch))
        logs.append(adapter.log)
    return torch.stack(logits), logs


def stored_logits(case: Case) -> Tensor:
    return arrays()[f"logits/{case['name']}"].float()
