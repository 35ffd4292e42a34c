import pytest
import torch
from helpers import W

from tta.losses import energy
from tta.score_matching import basis, random_projections, score_matching, ssm_weight

PRECISION = torch.tensor([[2.0, 0.6], [0.6, 1.0]], dtype=float)


@pytest.mark.parametrize(
    ("form", "sign", "expected"),
    [
        ("ssm", "corrected", 1.788136),
        ("ssm_vr", "corrected", 1.305795),
        ("ssm", "printed", -0.769159),
    ],
)
def test_linear_logits(form, sign, expected):
    x, v = torch.tensor([[1, 0.5]], requires_grad=True), torch.tensor([[[1.0, 2]]])
    loss = score_matching(-energy(x @ W.T).sum(), x, v, form, sign)
    assert loss.item() == pytest.approx(expected, abs=2e-6)


def fitted_precision(form, sign="corrected", kind=None):
    """Fit E = ½·xᵀAx to samples of a known Gaussian."""
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(50_000, 2, generator=generator, dtype=float)
    x = (noise @ torch.linalg.cholesky(PRECISION.inverse()).T).requires_grad_()
    v = random_projections(x, 1, kind, generator) if kind else basis(x)
    a = torch.eye(2, dtype=float, requires_grad=True)
    optimizer = torch.optim.LBFGS([a], line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = score_matching(-((x @ a) * x).sum() / 2, x, v, form, sign).mean()
        loss.backward(inputs=[a])
        return loss

    optimizer.step(closure)
    return (a + a.T).detach() / 2


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("sm", None),
        ("ssm", "gaussian"),
        ("ssm", "rademacher"),
        ("ssm", "sphere"),
        ("ssm_vr", "gaussian"),
    ],
)
def test_recovers_the_precision_of_a_gaussian(form, kind):
    torch.testing.assert_close(fitted_precision(form, kind=kind), PRECISION, atol=0.1, rtol=0)


def test_the_printed_sign_recovers_minus_the_precision():
    torch.testing.assert_close(fitted_precision("sm", "printed"), -PRECISION, atol=0.1, rtol=0)


@pytest.mark.parametrize(
    ("g_entropy", "g_ssm", "as_printed", "clamped"),
    [
        ((2, 0), (0, 1), 1, 1),  # α = 1/5
        ((1, 0), (0, 2), 0.25, 0.25),  # α = 4/5
        ((1, 0), (2, 0), 0, 0),  # α = 2
        ((2, 0), (1, 0), 0, 1),  # α = −1
        ((1, 0), (0, 0), 1, 1),  # α = 0
        ((1, 1), (1, 1), 1, 1),  # 0/0
        ((1, 0), (torch.inf, 0), 0, 0),
    ],
)
def test_the_weight_by_hand(g_entropy, g_ssm, as_printed, clamped):
    gradients = torch.tensor(g_entropy), torch.tensor(g_ssm)
    assert ssm_weight(*gradients) == pytest.approx(as_printed)
    assert ssm_weight(*gradients, clamp_alpha=True) == pytest.approx(clamped)
