"""What `tta.adapt` promises, for every registered method."""

import copy
import gc
import random

import numpy as np
import pytest
import torch
from helpers import BATCHES, QUICK, Toy, changed, replay, state_of

import tta
from tta.hardware import exact_arithmetic

pytestmark = pytest.mark.parametrize("method", tta.list_methods())
A, B = BATCHES[:3, :8], BATCHES[3:, :8]
LEARN_NOTHING = {"source", "bn", "t3a", "memo"}  # MEMO forgets after every image


@pytest.fixture(scope="module")
def model():
    return Toy()


@pytest.fixture
def make(model, method):
    return lambda **more: tta.adapt(model, method, **QUICK.get(method, {}) | more)


def global_state():
    cuda = torch.backends.cuda
    return (
        torch.get_rng_state().tolist(),
        repr(np.random.get_state()[1:3]) + str(np.random.get_state()[1].sum()),
        random.getstate(),
        (cuda.flash_sdp_enabled(), cuda.mem_efficient_sdp_enabled(), cuda.math_sdp_enabled()),
        (torch.backends.cudnn.benchmark, torch.backends.mkldnn.enabled),
        (torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.get_num_threads()),
    )


def test_the_callers_model_images_and_global_state_are_untouched(model, make, method):
    weights, world, images = state_of(model), global_state(), A.clone()
    adapter = make()
    replay(adapter, images)
    assert bool(changed(weights, adapter.model)) == (method not in LEARN_NOTHING)
    assert not changed(weights, model)
    assert all(layer.training for layer in model.modules())
    assert all(p.requires_grad and p.grad is None for p in model.parameters())
    assert torch.equal(images, A) and not images.requires_grad
    assert global_state() == world


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "auto"])
def test_logits_are_float32_and_detached(make, precision):
    logits = replay(make(precision=precision), A)
    assert logits.shape == (3, 8, 10) and logits.dtype == torch.float32
    assert not logits.requires_grad and logits.isfinite().all()


def test_the_same_seed_gives_the_same_logits(make):
    first = replay(make(seed=0), A)
    torch.rand(3), np.random.rand(), random.random()
    assert torch.equal(replay(make(seed=0), A), first)


@pytest.mark.parametrize("protocol", ["standard", "ttab", "imagenet", "continual"])
def test_reset_equals_a_new_adapter(make, protocol):
    used, new = (make(protocol=protocol, clean_images=BATCHES[0]) for _ in range(2))
    replay(used, A)
    used.reset()
    assert not changed(state_of(new.model), used.model)
    assert torch.equal(replay(used, B), replay(new, B))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_adapts_where_gradients_are_off(make, mode):
    with mode():
        adapter = make()
        replay(adapter, B.clone())
        adapter.reset()
        logits = replay(adapter, A.clone())
    assert torch.equal(logits, replay(make(), A))


@pytest.mark.parametrize("sizes", [[1] * 9, [8, 8, 3], [8, 1, 8]], ids=str)
def test_batches_of_one_and_short_batches(make, sizes):
    adapter = make()
    for batch in BATCHES[0, : sum(sizes)].split(sizes):
        logits = adapter(batch)
        assert logits.shape == (len(batch), 10) and logits.isfinite().all()


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_batch_that_is_not_finite_is_refused_and_changes_nothing(make, bad):
    adapter, logits, poisoned = make(), [], A[0].clone()
    poisoned[5, 1, 2, 3] = bad
    for batch in A:
        with pytest.raises(ValueError, match=r"NaN or infinity in images \[5\]"):
            adapter(poisoned)
        logits.append(adapter(batch))
    assert torch.equal(torch.stack(logits), replay(make(), A))


def held():
    """Bytes in live tensors, and the count of live Python containers."""
    gc.collect()
    storages = [o.untyped_storage() for o in gc.get_objects() if type(o) is torch.Tensor]
    # Asking for a storage makes a lasting object for it, so the count must come afterwards.
    return sum({s.data_ptr(): s.nbytes() for s in storages}.values()), len(gc.get_objects())


def test_memory_is_flat_over_a_thousand_batches(make):
    adapter, batches = make(), BATCHES.flatten(0, 1).split(2)
    for index in range(1000):
        if index == 200:  # the memories of NOTE, RoTTA and T3A are full by now
            bytes_before, objects_before = held()
        adapter(batches[index % len(batches)].clone())
    bytes_after, objects_after = held()
    assert bytes_after - bytes_before < 800 * 4  # less than one number for each batch
    assert objects_after - objects_before < 400


def test_an_unknown_option_is_refused(make):
    with pytest.raises(ValueError, match=r"Unknown \w+ option 'learning_rate'.*Choose from"):
        make(learning_rate=0.1)


@pytest.mark.cuda
def test_a_gpu_agrees_with_the_cpu(model, method):
    options = QUICK.get(method, {}) | ({"langevin_noise": 0} if method == "tea" else {})
    on_cpu, on_gpu = (tta.adapt(m, method, **options) for m in (model, copy.deepcopy(model).cuda()))
    with exact_arithmetic():
        found = replay(on_gpu, A.cuda()).cpu()
    torch.testing.assert_close(found, replay(on_cpu, A), atol=1e-3, rtol=0)


@pytest.mark.cuda
def test_bfloat16_on_a_gpu_keeps_most_answers(make, model, method):
    on_gpu = copy.deepcopy(model).cuda()
    found = replay(tta.adapt(on_gpu, method, precision="bfloat16", **QUICK.get(method, {})), A)
    assert (found.argmax(2) == replay(make(), A).argmax(2)).float().mean() > 0.8
