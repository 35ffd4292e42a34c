"""Options, protocols and refusals of `tta.adapt`."""

import math

import numpy as np
import pytest
import torch
from helpers import BATCHES, Toy, changed, replay, state_of, trained_toy
from torch import nn

import tta
from tta.adapter.registry import choose
from tta.methods.options import Setting

NAMES = (
    "source bn tent shot t3a ttt note conjugate_pl eata sar tea memo deyo cotta rotta roid cmf "
    "come adadem nctta zerosiam aea retta steady"
)


def test_the_names():
    assert tta.list_methods() == NAMES.split()


@pytest.mark.parametrize(
    ("method", "protocol", "setting", "expected"),
    [
        ("tent", "standard", {}, {"optimizer": "sgd", "lr": 1e-3}),
        ("tent", "standard", {"classes": 1000}, {"lr": 2.5e-4}),
        ("tent", "standard", {"classes": 1000, "transformer": True}, {"lr": 1e-3}),
        ("tent", "ttab", {}, {"optimizer": "nesterov", "lr": 1e-3}),
        ("tent", "imagenet", {"batch_size": 16}, {"lr": 1.25e-4}),
        ("tent", "continual", {}, {"optimizer": "adam", "restore_probability": 0}),
        ("sar", "standard", {}, {"entropy_margin": 0.4 * math.log(10), "reset_level": 0.2 / 3}),
        ("sar", "ttab", {}, {"entropy_margin": 2.763102, "optimizer": "sgd"}),
        ("sar", "imagenet", {"batch_size": 1, "transformer": True}, {"lr": 1e-3 / 32}),
        ("sar", "ttab", {"transformer": True}, {"trainable": "norm"}),
        ("cotta", "continual", {"classes": 1000}, {"optimizer": "nesterov", "lr": 0.01}),
        ("eata", "standard", {"classes": 2}, {"redundancy_margin": None, "fisher_weight": 0}),
        ("eata", "standard", {"classes": 1000, "clean_images": True}, {"fisher_weight": 2000}),
        ("eata", "continual", {"classes": 100}, {"redundancy_margin": 0.1, "fisher_weight": 1}),
        ("aea", "standard", {"classes": 100}, {"confidence_threshold": 0.66}),
        ("aea", "continual", {}, {"restore_probability": 0.01}),
        ("deyo", "imagenet", {}, {"plpd_threshold": 0.3}),
        ("retta", "imagenet", {"batch_norm": False}, {"plpd_threshold": 0.2, "tcc_weight": 1}),
        ("rotta", "ttab", {}, {"optimizer": "adam"}),
        ("rotta", "standard", {}, {"optimizer": "sgd"}),
        ("cotta", "imagenet", {}, {"lr": 0.01, "symmetric": True}),
    ],
)
def test_defaults(method, protocol, setting, expected):
    usual = vars(Setting(10, 64, transformer=False, batch_norm=True, clean_images=False))
    options = choose(method, protocol, {}).resolve(Setting(**usual | setting)).model_dump()
    assert {name: options[name] for name in expected} == pytest.approx(expected)


def test_options_in_force_are_readable():
    adapter = tta.adapt(trained_toy(), "sar", lr=np.float32(0.5), radius=1)
    adapter(BATCHES[0])
    assert adapter.options["lr"] == 0.5
    assert adapter.options["entropy_margin"] == pytest.approx(0.4 * math.log(10))


def test_the_prediction_precedes_the_update():
    tent, bn = (replay(tta.adapt(trained_toy(), m), BATCHES[:2]) for m in ("tent", "bn"))
    assert torch.equal(tent[0], bn[0]) and not torch.equal(tent[1], bn[1])


def test_the_adapted_model_predicts_as_the_adapter_would():
    adapter = tta.adapt(trained_toy(), "tent", lr=0.1)
    adapter(BATCHES[0])
    torch.testing.assert_close(adapter.model(BATCHES[1]), adapter(BATCHES[1]))


@pytest.mark.parametrize("method", ["ttt", "tea", "memo", "deyo", "rotta", "roid", "retta"])
def test_another_seed_draws_differently(method):
    model, quick = Toy(), {"views": 2} if method in ("ttt", "memo") else {}
    a, b = (replay(tta.adapt(model, method, seed=s, **quick), BATCHES[:3]) for s in (0, 1))
    assert not torch.equal(a, b)


@pytest.mark.parametrize("method", ["eata", "sar", "deyo", "retta", "roid", "aea", "shot"])
def test_a_filter_that_keeps_nothing_leaves_finite_weights(method):
    model = trained_toy()
    nn.init.zeros_(model[-1].weight), nn.init.zeros_(model[-1].bias)
    adapter = tta.adapt(model, method)
    assert replay(adapter, BATCHES[:2]).isfinite().all()
    assert adapter.log["kept"] == 0
    assert not changed(state_of(model), adapter.model)


@pytest.mark.parametrize(("method", "moves"), [("sar", True), ("eata", False), ("deyo", False)])
def test_only_sar_steps_on_an_empty_selection(method, moves):
    adapter = tta.adapt(trained_toy(), method)
    adapter(BATCHES[0])  # gives it momentum
    before = state_of(adapter.model)
    adapter(torch.zeros_like(BATCHES[0]))
    assert adapter.log["kept"] == 0
    assert bool(changed(before, adapter.model)) == moves


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "TENT"}, "Did you mean 'tent'.*source, bn, tent"),
        ({"protocol": "T"}, "standard, ttab, imagenet, continual"),
        ({"precision": "half"}, "float32, bfloat16, auto"),
        ({"lr": -1}, "lr is -1"),
        ({"lr": "0.1"}, "lr is '0.1'"),
        ({"lr": math.nan}, "lr is nan"),
        ({"low_energy_fraction": 50}, "low_energy_fraction is 50"),
        ({"seed": -1}, "seed is -1"),
        ({"std": 0}, "std is 0"),
        ({"mean": (1, 2)}, r"mean is \(1, 2\)"),
        ({"method": "retta", "base": "tent"}, "deyo, eata, sar"),
        ({"method": "eata", "fisher_weight": 1}, "clean_images="),
        ({"energy_target": "source"}, "clean_images="),
        ({"method": lambda logits, labels: 0}, "with the logits alone"),
        ({"model": "resnet50"}, "model is a str"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        tta.adapt(**{"model": trained_toy(), "method": "aea"} | arguments)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (BATCHES[0].numpy(), "ndarray"),
        (BATCHES[0].byte(), "torch.uint8"),
        (BATCHES[0, 0], r"image\[None\]"),
        (BATCHES[0].permute(0, 2, 3, 1), r"fails on images of shape \(8, 8, 3\)"),
        (BATCHES[0, :0], "at least one image"),
    ],
)
def test_bad_batches(batch, message):
    with pytest.raises(ValueError, match=message):
        tta.adapt(trained_toy(), "tent")(batch)


@pytest.mark.parametrize("method", ["note", "rotta"])
def test_a_memory_refuses_images_of_another_size(method):
    adapter = tta.adapt(trained_toy(), method)
    adapter(BATCHES[0])
    with pytest.raises(ValueError, match="Resize them"):
        adapter(BATCHES[1, :, :, :6])
    assert adapter(BATCHES[1]).isfinite().all()
