"""Flow matching for many networks at once, each with its own early stopping."""

import math

import numpy as np
import torch
from torch import Tensor

from unbraid.maps.flow.field import Field, initial_parameters

_BATCH = 192
_CHECK_EVERY = 25
_PATIENCE = 6  # checks
_VALIDATION_POINTS = 2048


def _losses(field: Field, data: Tensor, noise: Tensor, time: Tensor) -> Tensor:
    """Each network's mean squared error against the velocity of the paths from `noise` to `data`."""
    cos, sin = torch.cos(time * math.pi / 2)[:, None], torch.sin(time * math.pi / 2)[:, None]
    velocity = field(time, cos * noise + sin * data)[0]
    return (velocity - math.pi / 2 * (cos * data - sin * noise)).square().mean(dim=(1, 2))


class _Paths:
    """Draws the ends of paths. Every member's networks get rows of their own; padding stays zero."""

    def __init__(self, rows: list[Tensor], weights: list[Tensor], live: Tensor, rng: torch.Generator) -> None:
        self.rows, self.live, self.rng = rows, live, rng
        self.cumulative = [(each.cumsum(0) / each.sum()).cpu() for each in weights]

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Noise and times come from the processor's generator, so that every device sees the same ones."""
        half, device = count // 2, self.live.device
        strata = (torch.arange(half) + torch.rand(half, generator=self.rng)) / half
        chosen = [
            torch.searchsorted(cumulative[:-1], strata.double()).to(device) for cumulative in self.cumulative
        ]
        data = torch.cat([rows[:, at] for rows, at in zip(self.rows, chosen, strict=True)])
        noise = torch.randn(half, self.live.shape[2], generator=self.rng).to(device) * self.live
        time = strata[torch.randperm(half, generator=self.rng)].to(device)
        # Each noise comes with its opposite, which cancels much of the gradient's variance.
        return data.repeat(1, 2, 1), torch.cat([noise, -noise], dim=1), time.repeat(2)


def train(
    rows: list[np.ndarray], weights: np.ndarray, folds: np.ndarray, live: np.ndarray, seed: int, device: str
) -> dict[str, np.ndarray]:
    """Parameters, members x blocks x ..., for whitened `rows` (for each member, blocks x rows x coordinates).

    A member trains on the other folds. Each of its networks keeps the state that did best on its own fold, which
    is the zero field if learning never helped.
    """
    members, (blocks, width) = len(rows), live.shape
    hidden, steps = (32, 400) if width <= 3 else (64, 800) if width <= 12 else (128, 1500)
    rng = torch.Generator().manual_seed(seed)
    mask = torch.tensor(np.tile(live, (members, 1))[:, None], dtype=torch.float32, device=device)

    def paths(held_out: bool) -> _Paths:
        chosen = [(folds == member) == held_out for member in range(members)]
        data = [
            torch.tensor(own[:, at], dtype=torch.float32, device=device)
            for own, at in zip(rows, chosen, strict=True)
        ]
        return _Paths(data, [torch.tensor(weights[at]) for at in chosen], mask, rng)

    training, validation = paths(False), paths(True).draw(_VALIDATION_POINTS)
    parameters = {
        name: value.to(device)
        for name, value in initial_parameters(members * blocks, width, hidden, rng).items()
    }
    average, best = ({name: value.clone() for name, value in parameters.items()} for _ in range(2))
    optimiser = torch.optim.Adam([value.requires_grad_() for value in parameters.values()], betas=(0.9, 0.99))
    lowest, stale = _losses(Field(best), *validation), 0

    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.8 / hidden * min((step + 1) / 10, 1.05 - step / steps)
        with torch.enable_grad():
            optimiser.zero_grad()
            _losses(Field(parameters), *training.draw(_BATCH)).sum().backward()
        optimiser.step()
        with torch.no_grad():
            for name, value in average.items():
                value.lerp_(parameters[name], max(0.04, 4 / (step + 4)))
            if (step + 1) % _CHECK_EVERY:
                continue
            losses = _losses(Field(average), *validation)
            better = losses < lowest
            lowest, stale = torch.where(better, losses, lowest), 0 if better.any() else stale + 1
            for name, value in best.items():
                value[better] = average[name][better]
        if stale == _PATIENCE:
            break
    return {
        name: value.cpu().numpy().reshape(members, blocks, *value.shape[1:]) for name, value in best.items()
    }
