import pytest
import torch

from tta.models.muon import Muon


def stepped(start, *gradients, weight_decay=0.0):
    parameter = torch.nn.Parameter(start.clone())
    optimizer = Muon([parameter], lr=0.5, weight_decay=weight_decay)
    for gradient in gradients:
        parameter.grad = gradient.clone()
        optimizer.step()
    return parameter.detach()


def test_a_vector_decays_and_moves_by_its_signs():
    after = stepped(torch.ones(3), torch.tensor([7.0, -0.01, 0]), weight_decay=0.2)
    assert after.tolist() == pytest.approx([0.8, 1.0, 0.9])


def test_momentum_outweighs_a_small_contrary_gradient():
    # The second update is 0.95² · 0.05 · g₁ + (1 − 0.95²) · g₂, which turns at g₂ = −0.463 g₁.
    after = stepped(torch.zeros(2), torch.ones(2), torch.tensor([-0.45, -0.47]))
    assert after.tolist() == pytest.approx([-0.2, 0])


@pytest.mark.parametrize("shape", [(8, 32), (32, 8), (8, 4, 3, 3)])
def test_a_matrix_moves_about_equally_along_each_singular_direction(shape):
    torch.manual_seed(0)
    u, _, vh = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    gradient = u * torch.logspace(0, -2, 8) @ vh
    step = -stepped(torch.zeros(shape), gradient.view(shape)).flatten(1)
    along = u.T @ step @ vh.T / (0.1 * max(step.shape) ** 0.5)
    torch.testing.assert_close(along, along.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < along.diag().min() < along.diag().max() < 1.2
