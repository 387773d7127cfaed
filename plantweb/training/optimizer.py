"""The Muon optimizer (Jordan et al. 2024), which needs fewer steps than Adam alone.

torch's own accepts no convolutions, and computes in bfloat16, which is slow on most CPUs.
"""

import torch
from torch import Tensor, nn

MOMENTUM = 0.93
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 5.0
MIN_MATRIX_SIDE = 16  # a thinner tensor is left to Adam
UPDATE_RMS = 0.2  # like Adam's, so that one learning rate serves both (Liu et al. 2025)


def compute_learning_rate_factor(step: int, step_count: int) -> float:
    """Rise at the start, stay at 1, and fall linearly over the last 40% of the steps."""
    return min((step + 1) / min(step_count / 10, 50), 1, (step_count - step) / (0.4 * step_count))


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved near 1, by five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class MuonWithAdam:
    """Update weight matrices by their orthogonalized momentum, and the other parameters by Adam."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self._parameters = parameters
        self._momenta = {
            values: torch.zeros_like(values)
            for values in parameters
            if min(len(values), values.numel() // len(values)) >= MIN_MATRIX_SIDE
        }
        self._adam = torch.optim.Adam([values for values in parameters if values not in self._momenta], fused=True)

    @torch.no_grad()
    def apply_gradients(self, learning_rate: float) -> None:
        """Take one step, and reset the gradients."""
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        self._adam.param_groups[0]["lr"] = learning_rate
        self._adam.step()
        for values, momentum in self._momenta.items():
            assert values.grad is not None
            direction = values.grad.lerp(momentum.lerp_(values.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
            step_size = learning_rate * UPDATE_RMS * max(direction.shape) ** 0.5
            values.mul_(1 - learning_rate * WEIGHT_DECAY)
            values.sub_(orthogonalize_matrix(direction).reshape(values.shape), alpha=step_size)
        for values in self._parameters:
            values.grad = None
