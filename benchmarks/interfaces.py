"""The time that a user waits for each way into the library, setting up included.

It needs `tta data cifar10`, and downloads timm's ResNet-18.
"""

import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from torch import nn

from tta.adapter.adapter import adapt
from tta.advice.compare import compare
from tta.advice.models import load_model
from tta.advice.predict import predict
from tta.data.corruptions import CORRUPTIONS, HELD_OUT, corrupt
from tta.data.folders import stacked
from tta.data.images import LabelledImages, to_input
from tta.files import RESULTS
from tta.hardware import choose_device
from tta.inputs.preprocessing import Preprocessing
from tta.launch.lab import Lab
from tta.report.wording import listed
from tta.speed.measure import measuring
from tta.speed.plain_loop import plain_adapter

# The network, the side of its images, their number, and the batch size.
INPUTS = [("resnet26_cifar10", 32, 512, 64), ("resnet18.tv_in1k", 224, 64, 16)]


def time_interfaces(model: nn.Module, sample: LabelledImages, batch_size: int) -> dict[str, float]:
    """Seconds for each image of `sample`, at the model's size. The plain loop comes first."""
    preprocessing = Preprocessing.of(model, None, None, None)
    pictures = [Image.fromarray(x).resize(preprocessing.cropping.size) for x in sample.images]
    pixels, device = stacked(pictures), next(model.parameters()).device
    images = to_input(pixels, preprocessing.mean, preprocessing.std, device)
    batches, plain = images.split(batch_size), plain_adapter(model, "tent", channels_last=True)
    tent, steady = adapt(model, "tent"), adapt(model)
    each_call = [_seconds(partial(steady, image)) for image in images.split(1)][1:]
    times = {
        "the plain loop": min(_seconds(partial(plain, x)) / len(x) for x in batches),
        "TENT, first batch": _seconds(partial(tent, batches[0])) / batch_size,
        "TENT, later batches": min(_seconds(partial(tent, x)) / len(x) for x in batches[1:]),
        "steady on one image, usually": statistics.median(each_call),
        "steady on one image, at worst": max(each_call),
    }
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stderr(io.StringIO()):
        for k, (picture, label) in enumerate(zip(pictures, sample.labels, strict=True)):
            Path(name, str(label)).mkdir(exist_ok=True)
            picture.save(Path(name, str(label), f"{k}.jpg"))
        settings: dict[str, Any] = {"batch_size": batch_size, "precision": "float32"}
        comparing = partial(compare, model, name, ["tent"], [0], **settings)
        whole: dict[str, Callable[[], Any]] = {
            "predict": partial(predict, model, Path(name), preprocessing, **settings),
            "compare": comparing,
            "compare, with tune": partial(comparing, tune=True),
            **{each: partial(corrupt, pixels, each) for each in (*CORRUPTIONS, *HELD_OUT)},
        }
        return times | {what: _seconds(work) / len(sample) for what, work in whole.items()}


def _seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    if hasattr(result := work(), "cpu"):
        result.cpu()  # waits for a GPU
    return time.perf_counter() - start


def main() -> None:
    lab, device = Lab(), choose_device("auto")
    test_set = lab.benchmark("cifar10_c").runs("tent")[0].shift.load(lab.workspace.data)
    rows: dict[str, dict[str, Any]] = {}
    with measuring("interfaces", device, RESULTS / "benchmark.json") as part:
        for name, side, images, batch_size in INPUTS:
            seconds = time_interfaces(load_model(name).to(device), test_set[:images], batch_size)
            for what, each in seconds.items():
                row = rows.setdefault(what, {"name": what.replace("_", " ")})
                row[f"{side} px, ms"] = 1000 * each
                row[f"{side} px, ratio"] = each / seconds["the plain loop"]
        inputs = (f"{name} on {images} images in batches of {n}" for name, _, images, n in INPUTS)
        part["rows"], part["title"] = list(rows.values()), "Time of each interface"
        part["caption"] = (
            "Time for each image in float32, and its ratio to that of TENT's plain loop in "
            "channels-last. For that loop and for TENT's later batches we give the fastest batch. "
            f"The others were timed once. The inputs are {listed(inputs)}."
        )


if __name__ == "__main__":
    main()
