"""What `export` gives works in `eval()` mode, and answers as the adapter would."""

import pytest
import torch
from helpers import BATCHES, changed, state_of, tiny_vit, trained_toy
from torch import nn

import tta


@pytest.mark.parametrize("make", [trained_toy, tiny_vit])
def test_t3a_exports_its_prototypes_as_the_head(make):
    model = make()
    adapter = tta.adapt(model, "t3a")
    last = [adapter(images) for images in BATCHES][-1]  # T3A answers after it has learnt
    torch.testing.assert_close(adapter.export([])(BATCHES[-1]), last, atol=1e-5, rtol=1e-4)
    assert not changed(state_of(model), adapter.model)


def test_t3a_refuses_a_head_that_is_not_linear():
    adapter = tta.adapt(nn.Sequential(trained_toy(), nn.Softplus()), "t3a")
    adapter(BATCHES[0])
    with pytest.raises(ValueError, match="do not come from one linear layer"):
        adapter.export([])


def test_only_online_memo_can_be_exported():
    model = tiny_vit()
    adapter = tta.adapt(model, "memo", episodic=False, views=2, lr=0.1)
    last = adapter(BATCHES[0][:3])
    assert not torch.allclose(model.eval()(BATCHES[0][:3]), last)
    torch.testing.assert_close(adapter.export([])(BATCHES[0][:3]), last)
    with pytest.raises(ValueError, match="episodic=False"):
        tta.adapt(model, "memo").export([])
