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

    parameters = {"time": uniform(hidden, 1, spread=2.0)}
    for layer, inputs in enumerate([width] + [hidden] * (LAYERS - 2)):
        parameters[f"weight{layer}"] = uniform(hidden, inputs, spread=(4 / inputs) ** 0.5)
        parameters[f"bias{layer}"] = uniform(hidden, 1, spread=1.0)
    parameters[f"weight{LAYERS - 1}"] = torch.zeros(networks, width, hidden)
    parameters[f"bias{LAYERS - 1}"] = torch.zeros(networks, width, 1)
    return parameters


class Field:
    """Points are networks x coordinates x points: with so few coordinates, only the last axis vectorises."""

    def __init__(self, parameters: dict[str, Tensor], offset: Tensor | None = None) -> None:
        """`offset` is added to the first layer, for each point."""
        self.parameters, self.offset = parameters, offset
        self.layers = [(parameters[f"weight{layer}"], parameters[f"bias{layer}"]) for layer in range(LAYERS)]
        self.first = torch.cat([*self.layers[0], parameters["time"]], dim=2)

    def of_moving(self, moving: Tensor, points: Tensor) -> "Field":
        """The field of the `moving` coordinates alone, with the others fixed where `points` has them."""
        first, last = self.layers[0][0], LAYERS - 1
        parameters = {name: self.parameters[name][:, moving] for name in (f"weight{last}", f"bias{last}")}
        parameters["weight0"] = first[..., moving]
        return Field(self.parameters | parameters, torch.bmm(first[..., ~moving], points[:, ~moving]))

    def __call__(
        self, time: float | Tensor, points: Tensor, tangents: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The velocity, and its derivative along `tangents` by forward-mode differentiation.

        `time` is one number, or one for each point.
        """
        inputs = torch.cat(
            [points, torch.ones_like(points[:, :1]), torch.zeros_like(points[:, :1]) + (time - 0.5)], dim=1
        )
        values = torch.bmm(self.first, inputs)
        if self.offset is not None:
            values += self.offset
        if tangents is not None:
            tangents = torch.bmm(self.layers[0][0], tangents)
        for weight, bias in self.layers[1:]:
            if tangents is not None:
                tangents = torch.bmm(weight, torch.ops.aten.silu_backward(tangents, values))
            values = torch.bmm(weight, silu(values)).add_(bias)
        return values, tangents
