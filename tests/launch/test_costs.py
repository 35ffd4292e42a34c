import pytest
import torch
from torch import nn

from tta.launch.estimates import Estimator, Size, measure, size_of


def test_a_models_size_by_hand():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, bias=False), nn.Flatten(), nn.Linear(16, 5))
    assert measure(model, torch.zeros(2, 3, 4, 4)) == Size(108 + 85, 16 * 27 + 80, 16 + 16 + 5)


def test_an_untimed_run_is_estimated_from_its_model_and_its_method(lab):
    small = lab.benchmark("cifar10_c")
    lab.records({"tent": small.runs("tent")})
    wide = nn.Sequential(nn.Conv2d(3, 999, 3), nn.BatchNorm2d(999), nn.Flatten(), nn.LazyLinear(10))
    wide(torch.zeros(2, 3, 16, 16))
    estimate, large = Estimator(lab.workspace), small.replace(model=wide)
    tent, large_tent = small.runs("tent")[0], large.runs("tent")[0]
    larger = size_of(large_tent).multiplications / size_of(tent).multiplications
    typical = sorted(record.seconds for record in estimate.records)[1:3]  # of four: the median
    assert estimate(large_tent) == pytest.approx(larger * sum(typical) / 2)
    few, many = (estimate(large.runs("memo", views=views)[0]) for views in (16, 64))
    assert many == pytest.approx(4 * few) and few > 10 * estimate(large_tent)
