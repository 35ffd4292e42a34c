"""Three checks of a machine: the methods' steps, the fast paths on a real network, and a page."""

import statistics
import tempfile
import warnings
from pathlib import Path

import torch
from torch import Tensor

from tta.adapter.adapter import adapt
from tta.check import reference
from tta.errors import AdaptationWarning
from tta.files import COMMITTED
from tta.hardware import choose_device, device_name, exact_arithmetic, timed
from tta.launch.notebooks import find_notebooks
from tta.models.catalogue import MODELS
from tta.models.checkpoints import load_checkpoint
from tta.models.recipes import Recipe
from tta.runs.store import Store, checkpoint_in
from tta.speed.plain_loop import plain_adapter
from tta.workers import keep_freed_memory

Report = tuple[bool, str]  # whether it passed, and what was found

_NETWORK = "resnet26_cifar10"
_PLAIN_TOLERANCE = 0.005  # in logits; the steps themselves move them some 25 times as far


def check_machine(device_given: str) -> bool:
    """Print what each check finds, and say whether all passed."""
    device = choose_device(device_given)
    print(f"Device: {device_name(device)}, with PyTorch {torch.__version__}")
    passed = True
    for title, check in {"Methods": methods, "Kernels": kernels, "Page": page}.items():
        try:
            # The batches are toys, and what a method does to them is no news.
            quiet = warnings.catch_warnings(action="ignore", category=AdaptationWarning)
            with exact_arithmetic(), quiet:
                ok, found = check(device)
        except Exception as error:
            ok, found = False, f"{type(error).__name__}: {error}"
        print(f"{title}: {'ok' if ok else 'FAILED'}. {found}", flush=True)
        passed &= ok
    if not passed:
        print("Do not trust this setup's numbers. Try `--device cpu`, or another build of PyTorch.")
    return passed


def methods(device: torch.device) -> Report:
    cases, faults, largest = reference.trajectories()["cases"], [], 0.0
    for case in cases:
        try:
            gap = _gap(reference.replay(case, device)[0], reference.stored_logits(case))
        except Exception as error:
            faults.append(f"\n  {case['name']}: {type(error).__name__}: {error}")
            continue
        largest = max(largest, gap)
        if not gap <= case["atol"]:  # NaN too
            faults.append(f"\n  {case['name']}: off by {gap:.2g}; {case['atol']:g} is allowed")
    count = len({case["method"] for case in cases})
    return not faults, (
        f"{len(cases) - len(faults)} of {len(cases)} cases of {count} methods give their stored "
        f"logits. The largest difference is {largest:.2g}.{''.join(faults)}"
    )


def kernels(device: torch.device) -> Report:
    """TENT on the book's ResNet-26, by the library and by plain PyTorch on the same device."""
    recipe = MODELS[_NETWORK]
    assert isinstance(recipe, Recipe)
    model = load_checkpoint(checkpoint_in(COMMITTED, _NETWORK), recipe).model.to(device)
    digits = reference.arrays()["streams/digits"].flatten(0, 1)
    images = torch.nn.functional.interpolate(digits, size=32, mode="bilinear").to(device)
    keep_freed_memory()
    ours, plain = adapt(model, "tent", "ttab"), plain_adapter(model, "tent")
    gaps, ratios = [], []
    for batch in (2 * images.split(64))[:4]:  # over more, rounding errors would grow
        (first, fast), (second, slow) = timed(ours, batch), timed(plain, batch)
        gaps.append(_gap(first, second))
        ratios.append(slow / fast)
    return all(gap <= _PLAIN_TOLERANCE for gap in gaps), (
        f"Over {len(gaps)} steps of TENT on a ResNet-26, the logits differ from the plain loop's "
        f"by {torch.tensor(gaps).max():.2g}; {_PLAIN_TOLERANCE} is allowed. In float32, a step is "
        f"{statistics.median(ratios[1:]):.1f} times as fast as the plain loop's."
    )


def page(device: torch.device) -> Report:
    """It trains a toy network, runs five methods and judges them, all in a notebook's kernel."""
    (notebook,) = find_notebooks(["aea_table_05"])
    with tempfile.TemporaryDirectory() as folder:
        small = {"scale": "smoke", "corruptions": ["gaussian_noise"], "compute": True, "jobs": 1}
        places = {"results": folder, "data": folder, "device": str(device)}
        notebook.execute(small | places)
        devices = [record.provenance.device for record in Store(Path(folder)).readable()]
    return set(devices) == {device_name(device)}, (
        f"Papermill executed {notebook.name} at smoke scale, with {len(devices)} runs on "
        f"{', '.join(set(devices))}."
    )


def _gap(first: Tensor, second: Tensor) -> float:
    return float((first - second).abs().max())
