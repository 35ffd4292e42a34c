"""Test-time adaptation in a few lines.

::

    adapter = tta.adapt(model, "aea")
    for images in stream:
        logits = adapter(images)
"""

from tta.data.corruptions import corrupt
from tta.methods.adapter import Adapter, adapt, shot_offline
from tta.methods.registry import list_methods, register_loss
from tta.own.compare import compare

__all__ = [
    "Adapter",
    "adapt",
    "compare",
    "corrupt",
    "list_methods",
    "register_loss",
    "shot_offline",
]
