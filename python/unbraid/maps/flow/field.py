"""Many small velocity networks, one for each block, evaluated together.

The path runs from noise to whitened data as cos(a) noise + sin(a) data, with a = t pi / 2. For Gaussian data
its velocity is exactly zero, so the networks learn only what Gaussian OT leaves, and start from zero.
"""

import torch
from torch import Tensor
from torch.nn.functional import silu

LAYERS = 3


def initial_parameters(networks: int, width: int, hidden: int, rng: torch.Generator) -> dict[str, Tensor]:
    def uniform(*shape: int, spread: float) -> Tensor:
        return (2 * torch.rand(networks, *shape, generator=rng) - 1) * spread

    parameters = {}
    for layer, inputs in enumerate([width] + [hidden] * (LAYERS - 2)):
        parameters[f"weight{layer}"] = uniform(inputs, hidden, spread=(4 / inputs) ** 0.5)
        parameters[f"bias{layer}"] = uniform(2, hidden, spread=1.0)  # at t = 0, and its change by t = 1
    parameters[f"weight{LAYERS - 1}"] = torch.zeros(networks, hidden, width)
    parameters[f"bias{LAYERS - 1}"] = torch.zeros(networks, 2, width)
    return parameters


class Field:
    """Points are networks x points x coordinates."""

    def __init__(self, parameters: dict[str, Tensor]) -> None:
        self.layers = [(parameters[f"weight{layer}"], parameters[f"bias{layer}"]) for layer in range(LAYERS)]

    def __call__(
        self, time: float | Tensor, points: Tensor, tangents: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The velocity, and its derivative along `tangents` by forward-mode differentiation."""
        for layer, (weight, bias) in enumerate(self.layers):
            if layer:
                if tangents is not None:
                    tangents = torch.ops.aten.silu_backward(tangents, points)
                points = silu(points)
            if isinstance(time, Tensor):  # one time for each point
                offset = torch.stack([torch.ones_like(time), time], dim=1) @ bias
            else:
                offset = bias[:, :1] + time * bias[:, 1:]
            points = torch.baddbmm(offset, points, weight)
            if tangents is not None:
                tangents = torch.bmm(tangents, weight)
        return points, tangents
