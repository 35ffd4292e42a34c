"""Saving an adapter, and continuing in another."""

import copy
import io
import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from helpers import BATCHES, OPEN, QUICK, Toy, clean_digits, replay, trained_toy
from torch import nn

import tta
from tta.losses import entropy

A, B = BATCHES[:3, :8], BATCHES[3:, :8]
FORMAT_1 = Path(__file__).with_name("state_format_1.pt")


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def continues_exactly(make):
    old, new = make(), make()
    replay(old, A)
    state = old.state_dict()
    expected = replay(old, B)  # after which the state must still be that of its moment
    replay(new, B)  # a used adapter takes it too
    new.load_state_dict(through_a_file(state))
    return torch.equal(replay(new, B), expected)


@pytest.mark.parametrize("protocol", ["standard", "ttab", "continual"])
@pytest.mark.parametrize("method", tta.list_methods())
def test_every_method_continues_exactly(method, protocol):
    model, options = Toy(), QUICK.get(method, {}) | OPEN.get(method, {})
    assert continues_exactly(
        lambda: tta.adapt(model, method, protocol, clean_images=BATCHES[0], **options)
    )


@dataclass
class Entry:
    feature: torch.Tensor
    age: int


class Pair(NamedTuple):
    mean: np.ndarray
    count: np.int64


class Everything(tta.Learner):
    """State of each kind that we know of, all of which reaches the logits."""

    def setup(self):
        self.teacher = copy.deepcopy(self.network.model).requires_grad_(False)
        self.bias = torch.zeros(self.classes, requires_grad=True)
        self.own_optimizer = torch.optim.Adam([self.bias], 0.1)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.own_optimizer, 0.5)
        self.recent, self.by_class, self.counts = deque(maxlen=2), defaultdict(list), Counter()
        self.same_counts, self.coin = self.counts, random.Random(0)
        self.scale = self.parameters[0].detach()  # follows the model
        self.pair, self.squash = None, torch.tanh

    def __call__(self, images):
        self.mode = self.STORED if self.counts.total() >= 2 else self.BATCH
        logits = super().__call__(images).detach()
        entropy(logits + self.bias).mean().backward()
        self.own_optimizer.step()
        self.own_optimizer.zero_grad()
        self.schedule.step()
        self.teacher[-1].bias += 0.1
        self.recent.append(Entry(self.features.detach().mean(), len(self.recent)))
        self.by_class[int(logits.argmax()) % 10].append(self.coin.random())
        self.counts["batches"] += 1
        self.pair = Pair(logits.numpy().mean(0) + (self.pair.mean if self.pair else 0), np.int64(1))
        remembered = sum(entry.feature for entry in self.recent) + self.same_counts["batches"]
        drawn = sum(map(sum, self.by_class.values())) + self.rng.random() + self.scale.sum()
        own = self.bias + torch.from_numpy(self.pair.mean) + self.squash(self.teacher(images))
        return logits + own + remembered + drawn

    def loss(self, logits):
        return entropy(logits)


def test_a_users_state_needs_no_code_of_its_own():
    model = trained_toy()
    assert continues_exactly(lambda: tta.adapt(model, Everything, lr=0.1))


def numbers(value):
    if isinstance(value, dict | list):
        return sum(map(numbers, value.values() if isinstance(value, dict) else value))
    return value.numel() if isinstance(value, torch.Tensor) and value.is_floating_point() else 0


@pytest.mark.parametrize(("method", "copies"), [("source", 0), ("bn", 0), ("tent", 2)])
def test_it_holds_only_what_has_changed(method, copies):
    model = trained_toy()
    replay(adapter := tta.adapt(model, method), A)
    norms = sum(2 * m.num_features for m in model.modules() if isinstance(m, nn.BatchNorm2d))
    assert numbers(adapter.state_dict()) == copies * norms  # the weights, and their momentum


def test_teas_buffer_is_saved_only_as_far_as_it_is_filled():
    (adapter := tta.adapt(trained_toy(), "tea", langevin_steps=1))(A[0])
    assert numbers(adapter.state_dict()) < 2 * A[0].numel()


def test_a_state_from_before_the_first_batch_resets():
    model = trained_toy()
    replay(used := tta.adapt(model, "tent"), A)
    used.load_state_dict(through_a_file(tta.adapt(model, "tent").state_dict()))
    assert torch.equal(replay(used, B), replay(tta.adapt(model, "tent"), B))


def saved(model=None, method="tent", **options):
    replay(adapter := tta.adapt(model or trained_toy(), method, **options), A)
    return adapter.state_dict()


def nudged():
    model = trained_toy()
    model[0].weight.data[0, 0, 0, 0] += 1e-3
    return model


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: saved(method="aea"), "of aea, not tent"),
        (lambda: saved(nudged()), "another source model: Sequential"),
        (lambda: saved(lr=0.5), "lr = 0.5, and this adapter has 0.001"),
        (lambda: saved(mean=0.5), "mean"),
        (lambda: saved() | {"format": 99}, "Upgrade"),
        (lambda: saved() | {"memory": {"optimizer": {"kind": "?"}}}, "damaged"),
        (lambda: {"format": 1}, "damaged"),
        (lambda: trained_toy().state_dict(), "not an adapter's state"),
    ],
)
def test_another_state_is_refused_and_nothing_is_lost(state, message):
    adapter, twin = (tta.adapt(trained_toy(), "tent") for _ in range(2))
    replay(adapter, A), replay(twin, A)
    with pytest.raises(ValueError, match=message):
        adapter.load_state_dict(state())
    assert torch.equal(replay(adapter, B), replay(twin, B))


def test_a_namesake_with_other_code_is_refused():
    state = saved(method=lambda z: entropy(z))
    with pytest.raises(ValueError, match="other code"):
        tta.adapt(trained_toy(), lambda z: -entropy(z)).load_state_dict(state)


def test_a_loss_with_other_numbers_is_refused():
    def loss(z, weight):
        return weight * entropy(z)

    state = saved(method=partial(loss, weight=1))
    tta.adapt(trained_toy(), partial(loss, weight=1)).load_state_dict(state)
    with pytest.raises(ValueError, match=r"loss\.weight = 1, not 50"):
        tta.adapt(trained_toy(), partial(loss, weight=50)).load_state_dict(state)


def test_what_setup_did_not_make_is_named():
    class Late(tta.Method):
        def __call__(self, images):
            self.head = nn.Identity()
            return self.forward(images)

    with pytest.raises(ValueError, match=r"self\.head cannot be restored"):
        tta.adapt(trained_toy(), Late).load_state_dict(saved(method=Late))


@pytest.mark.parametrize("method", ["tent", "tea", "rotta", "note", "t3a", "cmf", "retta"])
def test_a_state_of_format_1_still_continues(method):
    adapter = tta.adapt(trained_toy(), method, **QUICK.get(method, {}) | OPEN.get(method, {}))
    stored = torch.load(FORMAT_1, weights_only=True)[method]
    adapter.load_state_dict(stored["state"])
    torch.testing.assert_close(replay(adapter, B), stored["logits"], atol=1e-3, rtol=1e-3)


def test_rettas_state_keeps_its_reading_through_a_second_saving_until_a_reset():
    first, second = (tta.adapt(trained_toy(), "retta", **OPEN["retta"]) for _ in range(2))
    first.load_state_dict(state := torch.load(FORMAT_1, weights_only=True)["retta"]["state"])
    second.load_state_dict(first.state_dict())
    assert (second.options["hessian_sign"], second.options["differentiate"]) == ("corrected", None)
    second.reset()
    second(B[0])
    assert (second.options["hessian_sign"], second.options["differentiate"]) == ("printed", "mean")
    asked = tta.adapt(trained_toy(), "retta", hessian_sign="printed", **OPEN["retta"])
    with pytest.raises(ValueError, match="saved with hessian_sign = 'corrected'"):
        asked.load_state_dict(state)


def test_steadys_state_of_format_1_keeps_all_that_it_had_learnt():
    stored = torch.load(FORMAT_1, weights_only=True)["steady"]
    (adapter := tta.adapt(trained_toy())).load_state_dict(stored["state"])
    logits = adapter(clean_digits()[0][5:15] / 3)
    torch.testing.assert_close(logits, stored["logits"], atol=1e-3, rtol=1e-3)
    assert sum(map(len, adapter._method.waiting)) == 15
    assert adapter._method.agreement == pytest.approx(0.1 + 0.022249 * 0.2 / 10**0.5)


def test_a_users_state_of_format_1_still_continues():
    def own(z):
        return entropy(z)

    stored = torch.load(FORMAT_1, weights_only=True)["own"]
    (adapter := tta.adapt(trained_toy(), own)).load_state_dict(stored["state"])
    torch.testing.assert_close(replay(adapter, B), stored["logits"], atol=1e-3, rtol=1e-3)


def test_any_damage_to_a_file_is_refused_or_changes_nothing():
    torch.save(state := saved(), file := io.BytesIO())
    (whole := tta.adapt(trained_toy(), "tent")).load_state_dict(state)
    expected, content, refused = whole(B[0]), file.getvalue(), 0
    for start in range(0, len(content) - 32, 61):
        try:
            damaged = content[:start] + bytes(32) + content[start + 32 :]
            state = torch.load(io.BytesIO(damaged), weights_only=True)
        except Exception:  # PyTorch's own refusal
            continue
        try:
            (adapter := tta.adapt(trained_toy(), "tent")).load_state_dict(state)
        except ValueError:
            refused += 1
        else:
            assert adapter(B[0]).equal(expected)
    assert refused > 0


class Averager(nn.Module):
    """None of its memory is in its `state_dict`."""

    def __init__(self):
        super().__init__()
        self.mean, self.count, self.recent = torch.zeros(10), 0, []
        self.register_buffer("peak", torch.zeros(10), persistent=False)

    def forward(self, logits):
        seen = logits.detach().mean(0)
        self.mean, self.count = self.mean + seen, self.count + 1
        self.recent[:] = [*self.recent[-1:], seen]
        self.peak.copy_(self.peak.maximum(seen))
        return logits - self.mean / self.count - self.peak - sum(self.recent)


class WithAverager(tta.Method):
    def setup(self):
        self.averager = nn.Sequential(Averager())

    def __call__(self, images):
        return self.averager(self.forward(images))


def test_what_a_module_keeps_outside_its_state_dict_is_saved():
    assert continues_exactly(lambda: tta.adapt(trained_toy(), WithAverager))
    remembering = nn.Sequential(trained_toy(), Averager())
    assert continues_exactly(lambda: tta.adapt(remembering, "bn"))
