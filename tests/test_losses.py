import math

import pytest
import torch
from helpers import W
from hypothesis import given
from hypothesis import strategies as st

from tta.losses import energy, entropy, lcs, sfea, tcc, two_level_entropy

LOGITS = torch.tensor([[2, 0], [0.5, 1], [-1, -2], [0, 0.2]]) @ W.T
seeds = st.integers(0, 2**31)


def random_logits(seed, *shape):
    return 3 * torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=float)


def test_the_terms_of_aea_equal_those_of_the_authors_code():
    z = LOGITS.clone().requires_grad_()
    terms = entropy(z).mean(), sfea(z), lcs(z, W, confidence_threshold=0.66)
    assert [t.item() for t in terms] == pytest.approx([0.620145, 1.117614, 0.012353], abs=1e-6)
    (terms[0] + terms[1] + 25 * terms[2]).backward()
    assert z.grad[0].tolist() == pytest.approx([-0.196463, 0.032067, 0.012278], abs=1e-6)


def test_two_classes_by_hand():
    z = torch.tensor([[math.log(3), 0]])  # p = (3/4, 1/4)
    assert entropy(z).item() == pytest.approx(0.75 * math.log(4 / 3) + 0.25 * math.log(4))
    assert energy(z).item() == pytest.approx(-math.log(4))
    assert tcc(z).item() == pytest.approx(math.log(4 / 3))


@pytest.mark.parametrize(("fraction", "target"), [(0.25, 0), (0.3, 0.5), (0.5, 0.5), (1, 1.5)])
def test_hinge_by_hand(fraction, target):
    z = -torch.arange(4.0)[:, None].expand(4, 2) - math.log(2)  # energies 0, 1, 2, 3
    expected = sum(max(0, e - target) for e in range(4)) / 4
    assert sfea(z, fraction, "hinge").item() == pytest.approx(expected)


def test_a_given_target_replaces_the_batchs():
    z = torch.zeros(5, 3)
    assert sfea(z, penalty="hinge", target=torch.tensor(-2.0)) == pytest.approx(2 - math.log(3))


def test_each_pixel_is_a_sample():
    assert entropy(torch.zeros(2, 3, 4, 5)).mean().item() == pytest.approx(math.log(3))
    assert energy(torch.zeros(2, 3, 4, 5)).mean().item() == pytest.approx(-math.log(3))
    dense = random_logits(0, 2, 3, 4, 5)
    flat = dense.permute(0, 2, 3, 1).reshape(40, 3)
    torch.testing.assert_close(sfea(dense), sfea(flat))
    torch.testing.assert_close(lcs(dense, W, 0.6), lcs(flat, W, 0.6))


@pytest.mark.parametrize("low", [-60000, -math.inf])
def test_extreme_half_precision_logits(low):
    z = torch.tensor([[60000, low, 0]], dtype=torch.float16)
    assert (entropy(z).item(), energy(z).item()) == (0, -60000)


def test_no_confident_sample_gives_zero_and_no_gradient():
    z = torch.zeros(4, 3, requires_grad=True)
    loss = lcs(z, W)
    loss.backward()
    assert loss == 0 and not z.grad.any()


@given(seeds, st.floats(-50, 50))
def test_a_common_shift_moves_energy_but_not_entropy(seed, shift):
    z = random_logits(seed, 6, 5)
    torch.testing.assert_close(entropy(z + shift), entropy(z))
    torch.testing.assert_close(energy(z + shift), energy(z) - shift)


@given(seeds)
def test_entropy_and_energy_are_dual(seed):
    z = random_logits(seed, 6, 5)
    torch.testing.assert_close(entropy(z), -energy(z) - (z.softmax(1) * z).sum(1))


@given(st.integers(1, 10), st.integers(0, 990), st.floats(-5, 5), st.floats(0, 30))
def test_theorem_1_is_the_entropy_of_two_level_logits(tied, others, low, gap):
    z = torch.tensor([[low + gap] * tied + [low] * others], dtype=float)
    torch.testing.assert_close(two_level_entropy(energy(z), tied, tied + others, low), entropy(z))


def test_theorem_1_runs_from_ln_k_to_ln_classes_and_no_further():
    energies = torch.tensor([-100, -1 - math.log(10), -3.0])
    sure, uniform, beyond = two_level_entropy(energies, 2, 10, low_logit=1).tolist()
    assert (sure, uniform) == pytest.approx((math.log(2), math.log(10)), abs=1e-5)
    assert math.isnan(beyond)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sfea(LOGITS, 50), "is 50"),
        (lambda: sfea(LOGITS, penalty="relu"), "softplus, hinge"),
        (lambda: two_level_entropy(LOGITS, 0, 3, 0), "tied is 0"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
