"""Small networks and inputs that several test files use."""

import copy
import functools
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from torch import nn

from tta.check.reference import arrays, trained_toy

REFERENCE = Path(__file__).parent / "reference"
ARRAYS = arrays()
BATCHES = ARRAYS["streams/digits"].clamp(0, 1)  # 6 × 32 × 3 × 8 × 8
W = torch.tensor([[1.0, 0], [0, 1], [-1, -1]])  # the classifier of the worked examples


def clean_digits():
    """96 of scikit-learn's digits at 8 bits, and their labels."""
    digits = load_digits()
    grey = torch.tensor(digits.images[:96, None], dtype=torch.float32).repeat(1, 3, 1, 1)
    return (255 / 16 * grey).round() / 255, torch.tensor(digits.target[:96])


def digit_reader():
    """The reference network, trained on until it reads all of `clean_digits`."""
    return copy.deepcopy(_digit_reader())


@functools.cache
def _digit_reader():
    return trained_on(trained_toy().train(), *clean_digits(), lr=0.01, steps=80)


def trained_on(model, inputs, labels, lr=0.02, steps=60):
    optimizer = torch.optim.Adam(model.parameters(), lr)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    return model.eval()


class Toy(nn.Module):
    """The reference network with a rotation head, so that every method applies."""

    def __init__(self):
        super().__init__()
        layers = trained_toy()
        self.trunk, self.top, self.classifier = layers[:3], layers[3:8], layers[8]
        self.rotation_head = nn.Sequential(nn.Flatten(), nn.Linear(8 * 8 * 8, 4))

    def forward(self, x):
        return self.classifier(self.top(self.trunk(x)))

    def rotation_logits(self, x):
        return self.rotation_head(self.trunk(x))


# Options that keep the costly methods quick, and make every method step on a few toy batches.
QUICK = {
    "ttt": {"views": 2},
    "memo": {"views": 2},
    "tea": {"langevin_steps": 1, "buffer_size": 16},
    "cotta": {"views": 2},
    "rotta": {"update_every": 8, "memory_size": 16},
    "note": {"memory_size": 16},
    "t3a": {"support_size": 3},
    "steady": {"update_every": 8},
}
# Filters that keep everything, for untrained models.
OPEN = {
    "eata": {"entropy_margin": 10.0},
    "sar": {"entropy_margin": 10.0},
    "deyo": {"entropy_margin": 10.0, "plpd_threshold": -1.0},
    "retta": {"entropy_margin": 10.0, "plpd_threshold": -1.0},
}


def replay(adapter, batches):
    return torch.stack([adapter(batch) for batch in batches])


def state_of(model):
    return {key: value.clone() for key, value in model.state_dict().items()}


def changed(before, model):
    """Names of the parameters and buffers that differ from `before`."""
    return {key for key, value in model.state_dict().items() if not torch.equal(value, before[key])}


def tiny_vit(classes=10):
    from timm.models import VisionTransformer

    return VisionTransformer(
        img_size=8, patch_size=4, num_classes=classes, embed_dim=8, depth=1, num_heads=2
    )


def convnet(norm, classes=10):
    """An untrained network around the layer that `norm(channels)` makes."""
    layers = nn.Conv2d(3, 8, 3), norm(8), nn.ReLU(), nn.Conv2d(8, 8, 3), norm(8), nn.Tanh()
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, classes))
