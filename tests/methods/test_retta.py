"""ReTTA's update, against its definition written out with the model's own layers."""

import copy
from functools import partial

import pytest
import torch
from helpers import BATCHES, OPEN, convnet, replay, tiny_vit, trained_toy
from timm.layers import LayerNorm2d, RmsNorm2d
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import tta
from tta.layers.anatomy import norm_parameters
from tta.losses import entropy
from tta.score_matching import random_projections

MODELS = {
    "batch": lambda: convnet(nn.BatchNorm2d),
    "group": lambda: convnet(partial(nn.GroupNorm, 2)),
    "instance": lambda: convnet(partial(nn.InstanceNorm2d, affine=True)),
    "layer": tiny_vit,
    "layer, 2-D": lambda: convnet(LayerNorm2d),
    "rms": lambda: convnet(lambda channels: RmsNorm2d(channels, eps=0.1)),
    "hard swish": lambda: convnet(
        lambda channels: nn.Sequential(nn.GroupNorm(2, channels), nn.Hardswish(inplace=True))
    ),
}
ONE_PLAIN_STEP = {"optimizer": "plain_sgd", "lr": 1.0, "trainable": "norm"}


def flat(model):
    return parameters_to_vector(norm_parameters(model)).detach()


def gradient(model, images, **options):
    adapter = tta.adapt(model, "retta", **ONE_PLAIN_STEP | options)
    adapter(images)
    return flat(model) - flat(adapter.model), adapter.log


def ssm_by_definition(model, images, v, kept, form, sign):
    """Needs second derivatives only, which PyTorch's own norm layers get right."""
    x = images.clone().requires_grad_()
    joined = torch.mean if sign == "printed" else torch.sum  # as the test below asks
    with sdpa_kernel(SDPBackend.MATH):
        (s,) = torch.autograd.grad(joined(model(x).logsumexp(1)[kept]), x, create_graph=True)
    (u,) = torch.autograd.grad((v * s)[kept].sum(), x)
    v, s, u = (t[kept].flatten(1) for t in (v, s.detach(), u))
    if form == "ssm_vr":
        square = s.square().sum(1)
    else:
        square = (v * s).sum(1).square() if sign == "corrected" else (v * s).square().sum(1)
    return ((1 if sign == "corrected" else -1) * (v * u).sum(1) + square / 2).mean()


@pytest.mark.parametrize(
    ("form", "sign"), [("ssm", "corrected"), ("ssm", "printed"), ("ssm_vr", "corrected")]
)
@pytest.mark.parametrize("norm", MODELS)
def test_the_ssm_gradient_equals_finite_differences(norm, form, sign, monkeypatch):
    model, images = MODELS[norm]().double().train(), torch.randn(6, 3, 8, 8, dtype=float)
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)
    entropies = entropy(copy.deepcopy(model)(images)).detach()
    margin = float(entropies.sort().values[3:5].mean())  # keeps four of the six
    kept = entropies < margin
    drawn = []

    def watched(x, count, kind, generator):
        assert (count, kind) == (1, "gaussian")
        drawn.append(random_projections(x, count, kind, generator))
        return drawn[-1]

    monkeypatch.setattr("tta.methods.retta.random_projections", watched)
    ours, _ = gradient(
        model,
        images,
        base="eata",
        entropy_margin=margin,
        entropy_weight=0,
        tcc_weight=0,
        ssm_weight=1,
        score_matching=form,
        hessian_sign=sign,
        differentiate="mean" if sign == "printed" else None,
        average_over="selected",
    )

    v, drawn_for = torch.zeros_like(images), slice(None) if norm == "batch" else kept
    (projections,) = drawn
    v[drawn_for] = projections[0]
    theta = flat(model)

    def loss_at(moved):
        vector_to_parameters(moved, norm_parameters(model))
        return ssm_by_definition(model, images, v, kept, form, sign)

    steps = 1e-6 * torch.eye(len(theta), dtype=float)
    expected = torch.stack([(loss_at(theta + h) - loss_at(theta - h)) / 2e-6 for h in steps])
    assert expected.norm() > 1e-2
    assert (ours - expected).norm() < 1e-6 * expected.norm()


@pytest.mark.parametrize("base", ["deyo", "eata", "sar"])
def test_with_both_terms_off_it_is_its_base(base):
    off = tta.adapt(trained_toy(), "retta", base=base, ssm_weight=0, tcc_weight=0)
    torch.testing.assert_close(
        replay(off, BATCHES), replay(tta.adapt(trained_toy(), base), BATCHES)
    )


@pytest.mark.parametrize("base", ["deyo", "eata", "sar"])
def test_the_step_is_the_sum_of_its_terms_with_the_logged_weight(base):
    step = partial(gradient, trained_toy().double(), BATCHES[0].double(), base=base)
    off = {"entropy_weight": 0, "ssm_weight": 0, "tcc_weight": 0}
    g_e, g_s, g_t = (step(**off | {name: 1})[0] for name in off)
    total, log = step(tcc_weight=0.5)
    alpha = float((g_s - g_e) @ g_s / (g_e - g_s).square().sum())
    assert log["ssm_weight"] == pytest.approx(max(min((1 - alpha) / alpha, 1), 0))
    assert log["ssm_ratio"] == pytest.approx(float(g_s.norm() / g_e.norm()))
    assert log["ssm_cosine"] == pytest.approx(float(torch.cosine_similarity(g_e, g_s, 0)))
    assert min(g.norm() for g in (g_e, g_s, g_t)) > 0
    torch.testing.assert_close(total, g_e + log["ssm_weight"] * g_s + 0.5 * g_t)


def test_drawing_projections_does_not_change_which_tiles_deyo_shuffles():
    def kept(method):
        adapter = tta.adapt(trained_toy(), method, lr=0, entropy_margin=9, plpd_threshold=0.1)
        return [(adapter(images), adapter.log["kept"])[1] for images in [BATCHES[0]] * 6]

    assert kept("retta") == kept("deyo")
    assert len(set(kept("deyo"))) > 1


def test_the_averages_differ_only_when_the_filter_drops_samples():
    step = partial(gradient, trained_toy().double(), BATCHES[0].double(), ssm_weight=1)
    open_filter = OPEN["retta"]
    torch.testing.assert_close(
        step(**open_filter)[0], step(average_over="selected", **open_filter)[0]
    )
    for other in ("selected", "weighted"):
        assert not torch.allclose(step()[0], step(average_over=other)[0])


def test_derivatives_stay_in_float32_under_bfloat16():
    only_ssm = {"entropy_weight": 0, "tcc_weight": 0, "ssm_weight": 1, **OPEN["retta"]}
    step = partial(gradient, trained_toy(), BATCHES[0], **only_ssm)
    assert torch.equal(step(precision="bfloat16")[0], step(precision="float32")[0])


def test_plain_score_matching_probes_the_trace_of_a_large_input():
    images = torch.nn.functional.interpolate(BATCHES[0, :4], 16)
    step = partial(gradient, trained_toy(), images, score_matching="sm", **OPEN["retta"])
    one, four = (step(trace_probes=n, ssm_weight=1)[0] for n in (1, 4))
    assert four.isfinite().all() and not torch.allclose(one, four)
