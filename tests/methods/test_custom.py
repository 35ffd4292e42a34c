"""A researcher's own loss."""

import pytest
import torch
from helpers import BATCHES, replay, trained_toy

import tta
from tta.adapter import registry
from tta.losses import entropy


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def logits_of(method):
    return replay(tta.adapt(trained_toy(), method, "ttab", lr=0.01), BATCHES)


@pytest.mark.parametrize("loss", [entropy, lambda z: entropy(z).mean()])
def test_entropy_as_a_function_is_tent(loss):
    torch.testing.assert_close(logits_of(loss), logits_of("tent"))


def test_a_registered_loss_works_by_name():
    @tta.register_loss
    def margin(z):
        return -z.softmax(1).square().sum(1)

    assert tta.list_methods()[-1] == "margin"
    assert torch.equal(logits_of("margin"), logits_of(margin))
    tta.register_loss(entropy, "margin")
    torch.testing.assert_close(logits_of("margin"), logits_of("tent"))


def test_a_filter_may_keep_nothing():
    assert torch.equal(logits_of(lambda z: entropy(z)[:0]), logits_of(lambda z: 0 * z.sum()))


def test_a_built_in_name_is_taken():
    with pytest.raises(ValueError, match="'tent' is a built-in"):
        tta.register_loss(entropy, "TENT")


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda z: z.sum().item(), "a float"),
        (lambda z: z, r"shape \(32, 10\)"),
        (lambda z: z.detach().sum(), "no gradient"),
    ],
)
def test_what_is_not_a_loss(loss, message):
    with pytest.raises(ValueError, match=message):
        logits_of(loss)
