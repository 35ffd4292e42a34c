"""What the reference trajectories cannot cover, because it is random or needs more data."""

import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import BATCHES, Toy, changed, state_of, trained_toy
from torch import nn
from torch.nn.utils import parameters_to_vector

import tta
from tta.layers.anatomy import norm_parameters
from tta.losses import energy, entropy, sfea
from tta.methods import memo, ttt
from tta.methods.note import BalancedReservoir
from tta.methods.shot_offline import cluster_labels

PLAIN = {"optimizer": "plain_sgd", "lr": 0.1}


class TwoHeads(nn.Module):
    """logits = (s, −s)·mean pixel, and rotation logits that are a bias alone."""

    def __init__(self):
        super().__init__()
        self.s, self.bias = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.zeros(4))

    def forward(self, x):
        return x.mean((1, 2, 3))[:, None] * torch.stack([self.s, -self.s])

    def rotation_logits(self, x):
        return self.bias.expand(len(x), 4)


@pytest.fixture
def turns_drawn(monkeypatch):
    drawn, rotate = [], ttt.rotate

    def spy(views, turns):
        drawn.append((rotate(views, turns), turns))
        return drawn[-1][0]

    monkeypatch.setattr(ttt, "rotate", spy)
    return drawn


def test_ttt_steps_on_the_mean_rotation_loss(turns_drawn):
    adapter = tta.adapt(TwoHeads(), "ttt", **PLAIN)
    adapter(BATCHES[0, :3])
    turns = torch.stack([turns for _, turns in turns_drawn])
    assert turns.shape == (3, 32)
    # The gradient of the cross-entropy at zero logits is 1/4 minus each label's share.
    torch.testing.assert_close(adapter.model.bias, -0.1 * (0.25 - turns.flatten().bincount() / 96))
    assert adapter.model.s == 1


def test_ttt_trains_trunk_and_head_and_predicts_afterwards(turns_drawn):
    model = Toy()
    adapter = tta.adapt(model, "ttt", views=4, **PLAIN)
    logits = adapter(BATCHES[0, :2])
    by_hand = copy.deepcopy(model).train()
    for views, turns in turns_drawn:
        (F.cross_entropy(by_hand.rotation_logits(views), turns) / 2).backward()
    torch.optim.SGD(by_hand.parameters(), 0.1).step()
    torch.testing.assert_close(logits, by_hand.eval()(BATCHES[0, :2]), atol=1e-4, rtol=0)
    moved = changed(state_of(model), adapter.model)
    assert {key.split(".")[0] for key in moved} == {"trunk", "rotation_head"}
    assert "trunk.1.running_mean" in moved


@pytest.mark.parametrize(("threshold", "kept"), [(0.2, 0), (0.25, 1)])
def test_ttts_gate(threshold, kept):
    adapter = tta.adapt(TwoHeads(), "ttt", gate_threshold=threshold)  # p(not rotated) is 1/4
    adapter(BATCHES[0, :2])
    assert (adapter.log["kept"], bool(adapter.model.bias.any())) == (kept, kept)


def test_memos_step(monkeypatch):
    levels = torch.tensor([0.0, math.log(3) / 2]).view(2, 1, 1, 1)
    monkeypatch.setattr(memo, "augmix", lambda *_: levels.expand(2, 3, 8, 8))
    # The views give p = 1/2 and 3/4, so p̄ = 5/8; dH/dp̄ = ln(3/5) and dp̄/ds = ½·(3/16)·ln 3.
    s = 1 - 0.1 * math.log(3 / 5) * 3 / 32 * math.log(3)
    adapter = tta.adapt(TwoHeads(), "memo", lr=0.1)
    logits = adapter(torch.ones(3, 3, 8, 8))
    torch.testing.assert_close(logits, torch.tensor([[s, -s]] * 3))  # each image starts anew
    assert adapter.model.s == 1


def test_memo_blends_one_part_in_seventeen_of_the_images_statistics():
    model = nn.Sequential(nn.BatchNorm2d(1, eps=1e-12), nn.Flatten())
    image = torch.tensor([[[[0.0, 1.0]]]])  # mean ½, unbiased variance ½
    expected = (image.flatten(1) - 0.5 / 17) / math.sqrt(16 / 17 + 0.5 / 17)
    torch.testing.assert_close(tta.adapt(model, "memo", lr=0, views=2)(image), expected)


def scales(model):
    return parameters_to_vector(norm_parameters(model)).detach()


def test_eatas_fisher_term():
    model, clean = trained_toy().double().train(), BATCHES[2:].flatten(0, 1).double()
    fisher = 0
    for batch in clean.split(64):
        logits = model(batch)
        loss = F.cross_entropy(logits, logits.argmax(1))
        fisher += parameters_to_vector(torch.autograd.grad(loss, norm_parameters(model))) ** 2 / 2
    options = {"redundancy_margin": None, "clean_images": clean, **PLAIN}
    free, held = (tta.adapt(model, "eata", fisher_weight=b, **options) for b in (0, 500))
    free(BATCHES[0]), held(BATCHES[0])
    drift = scales(held.model) - scales(model)
    free(BATCHES[1]), held(BATCHES[1])
    pull = scales(held.model) - scales(free.model)
    assert pull.norm() > 1e-4
    torch.testing.assert_close(pull, -0.1 * 2 * 500 * fisher * drift)


@pytest.mark.parametrize("probability", [0.0, 0.3, 1.0])
def test_restoration_returns_single_scalars_to_the_source(probability):
    model, x = nn.Sequential(nn.LayerNorm(5000), nn.Linear(5000, 3)), torch.randn(8, 5000)
    free = tta.adapt(model, "tent", lr=100)
    restoring = tta.adapt(model, "tent", lr=100, restore_probability=probability)
    free(x), restoring(x)
    restored = scales(restoring.model) == scales(model)
    assert restored.float().mean().item() == pytest.approx(probability, abs=0.015)
    assert torch.equal(scales(restoring.model)[~restored], scales(free.model)[~restored])


def test_aeas_oracle_aims_at_the_energy_of_the_clean_images():
    model, clean, x = trained_toy().train(), BATCHES[5], BATCHES[0]
    oracle = {"energy_target": "source", "energy_penalty": "hinge", "lcs_weight": 0}
    adapter = tta.adapt(model, "aea", clean_images=clean, **oracle, **PLAIN)
    adapter(x)
    z, target = model(x), energy(model(clean)).mean().detach()
    loss = entropy(z).mean() + (energy(z) - target).relu().mean()
    slope = parameters_to_vector(torch.autograd.grad(loss, norm_parameters(model)))
    torch.testing.assert_close(scales(adapter.model), scales(model) - 0.1 * slope)


def test_notes_memory_stays_balanced_on_a_skewed_stream():
    memory = BalancedReservoir(6, np.random.default_rng(0))
    for label in [0] * 50 + [1] * 50 + [2] * 2:
        memory.offer(torch.tensor(label), label)
    assert sorted(map(int, memory.images())) == [0, 0, 1, 1, 2, 2]


def test_clustering_overrules_a_stray_prediction():
    features = torch.tensor([[9.0, 0], [9, 1], [8, 0], [0, 9], [1, 9], [0, 8]])
    logits = 5 * F.one_hot(torch.tensor([0, 0, 2, 2, 2, 2]), 4).float()
    assert cluster_labels(logits, features).tolist() == [0, 0, 0, 2, 2, 2]


@pytest.mark.parametrize("protocol", ["standard", "ttab"])
def test_offline_shot_trains_all_but_the_classifier(protocol):
    model, images = trained_toy().eval(), BATCHES.flatten(0, 1)
    adapted, unmoved = (
        tta.shot_offline(model, images, protocol, epochs=3, augmentation="none", lr=lr)
        for lr in (0.01, 0)
    )
    moved = changed(state_of(model), adapted)
    assert {"0.weight", "1.weight", "1.running_mean"} <= moved
    assert not any(key.startswith("8.") for key in moved)
    assert entropy(adapted(images)).mean() < entropy(unmoved(images)).mean()


def test_sfea_on_deyo_learns_from_samples_that_the_filter_drops():
    closed = PLAIN | {"entropy_margin": 0.0, "trainable": "norm"}
    adapters = [
        tta.adapt(trained_toy(), "deyo", add={"sfea": 2}, **closed),
        tta.adapt(trained_toy(), lambda logits: 2 * sfea(logits), **PLAIN),
    ]
    for adapter in adapters:
        adapter(BATCHES[0])
    torch.testing.assert_close(*(parameters_to_vector(a.model.parameters()) for a in adapters))
    assert changed(state_of(trained_toy()), adapters[0].model)


def step_of(method, **options):
    adapter = tta.adapt(trained_toy(), method, **PLAIN, **options)
    before = parameters_to_vector(trained_toy().parameters())
    adapter(BATCHES[0])
    return (parameters_to_vector(adapter.model.parameters()) - before).detach(), adapter.log


def test_aea_along_entropy_has_tents_direction_and_aeas_length():
    (tent, _), (aea, _) = step_of("tent"), step_of("aea")
    control, _ = step_of("aea", step_along="entropy")
    assert F.cosine_similarity(aea, tent, 0) < 0.99 and abs(aea.norm() / tent.norm() - 1) > 0.1
    torch.testing.assert_close(control, tent * aea.norm() / tent.norm())


def test_aea_along_its_loss_takes_the_same_step_and_logs_the_added_part():
    (tent, _), (aea, _) = step_of("tent"), step_of("aea")
    logged, log = step_of("aea", step_along="loss")
    torch.testing.assert_close(logged, aea)
    added = aea - tent
    ratio, cosine = added.norm() / tent.norm(), F.cosine_similarity(added, tent, 0)
    assert log["added_ratio"] == pytest.approx(ratio.item(), rel=1e-3)
    assert log["added_cosine"] == pytest.approx(cosine.item(), abs=1e-3)


def test_aea_along_entropy_stays_put_when_entropy_has_no_gradient():
    uniform = TwoHeads()
    uniform.s.data.zero_()
    adapter = tta.adapt(uniform, "aea", step_along="entropy", lcs_weight=0, trainable="all")
    adapter(BATCHES[0])
    assert adapter.model.s == 0


def test_the_linear_penalty_is_entropy_plus_plain_energy():
    plain, _ = step_of(lambda logits: entropy(logits) + energy(logits))
    torch.testing.assert_close(step_of("aea", energy_penalty="linear", lcs_weight=0)[0], plain)
