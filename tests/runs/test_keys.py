"""No released run changes its key, whether or not it has a committed record."""

import hashlib
import json
from pathlib import Path

import pytest

from tta.runs import CORRUPTIONS, Lab

DIGESTS = json.loads(Path(__file__).with_name("released_keys.json").read_text())
FOUR = {"budget": "sweep"}
PARTS = [  # in the order of the digests
    {},
    {"budget": "baseline"},
    FOUR | {"images": 320},
    FOUR | {"images": 2560},
    {"budget": "curve"},
    {"budget": "baseline", "images": 64, "corruptions": CORRUPTIONS},
    {"budget": "baseline", "corruptions": ["gaussian_noise", "defocus_blur"]},
    {"budget": "match"},
    {"budget": "picture"},
    {"images": 2560, "only": ["contrast", "jpeg_compression"]},
    {"budget": "baseline", "images": 2560},
    {"budget": "spread"},
    FOUR,
    {"only": ["zoom_blur", "fog"]},
]


def part_of(lab, name, only=None, **part):
    benchmark = lab.benchmark(name, **part)
    return benchmark.replace(corruptions=only) if only else benchmark


@pytest.mark.parametrize("setting", DIGESTS)
def test_the_keys_of_a_benchmark(setting):
    (scale, name), keys = setting.split(), []
    for part in PARTS:
        for method in ("source", "tent", "aea", "memo", "cotta", "shot_offline"):
            try:
                keys += [
                    run.key for run in part_of(Lab(scale=scale), name, **part).runs(method)[:2]
                ]
            except ValueError:
                keys.append("refused")
    assert hashlib.sha256(" ".join(keys).encode()).hexdigest()[:16] == DIGESTS[setting]
