"""Test-time adaptation in a few lines.

::

    adapter = tta.adapt(model, "aea")
    for images in stream:
        logits = adapter(images)
"""

import importlib
from typing import Any

import lazy_loader

# The names are in `__init__.pyi`. Each is imported on first use, so that `tta --help` does not wait
# for PyTorch, nor `tta.adapt` for pandas.
_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in ("errors", "losses", "methods", "report", "runs", "score_matching"):
        return importlib.import_module(f"tta.{name}")
    return _public_name(name)
