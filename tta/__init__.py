"""Test-time adaptation in a few lines.

::

    adapter = tta.adapt(model, "aea")
    for images in stream:
        logits = adapter(images)
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tta.adapter.adapter import Adapter, adapt, shot_offline
    from tta.adapter.contract import check_method
    from tta.adapter.registry import get_method, list_methods, register_loss
    from tta.advice.compare import compare
    from tta.data.corruptions import corrupt
    from tta.errors import AdaptationWarning
    from tta.methods.base import Learner, Method

__all__ = [
    "AdaptationWarning",
    "Adapter",
    "Learner",
    "Method",
    "adapt",
    "check_method",
    "compare",
    "corrupt",
    "get_method",
    "list_methods",
    "register_loss",
    "shot_offline",
]

# So `tta --help` does not wait for PyTorch, nor `tta.adapt` for pandas.
_ON_FIRST_USE = {
    "AdaptationWarning": "tta.errors",
    "Adapter": "tta.adapter.adapter",
    "Learner": "tta.methods.base",
    "Method": "tta.methods.base",
    "adapt": "tta.adapter.adapter",
    "check_method": "tta.adapter.contract",
    "compare": "tta.advice.compare",
    "corrupt": "tta.data.corruptions",
    "get_method": "tta.adapter.registry",
    "list_methods": "tta.adapter.registry",
    "register_loss": "tta.adapter.registry",
    "shot_offline": "tta.adapter.adapter",
}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return getattr(importlib.import_module(_ON_FIRST_USE[name]), name)
    if name in ("errors", "losses", "methods", "report", "runs", "score_matching"):
        return importlib.import_module(f"tta.{name}")
    raise AttributeError(f"module 'tta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
