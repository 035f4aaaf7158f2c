"""The classical Runge-Kutta method, carrying a tangent along with each point."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from unbraid._utils.messages import Message

Velocity = Callable[[float, Tensor, Tensor | None], tuple[Tensor, Tensor | None]]

TOLERANCE = 0.01  # root mean square, in standard deviations
_STEP_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


def integrate(
    velocity: Velocity, points: Tensor, tangents: Tensor | None, start: float, end: float, steps: int
) -> tuple[Tensor, Tensor | None]:
    """The points at time `end`, and the exact derivative of that numerical solution along `tangents`."""

    def advanced(state: tuple, rates: tuple, by: float) -> tuple:
        return tuple(
            None if now is None else torch.add(now, rate, alpha=by)
            for now, rate in zip(state, rates, strict=True)
        )

    size, state = (end - start) / steps, (points, tangents)
    for step in range(steps):
        time, trial, total = start + step * size, state, state
        for offset, following, share in ((0, 0.5, 1 / 6), (0.5, 0.5, 1 / 3), (0.5, 1, 1 / 3), (1, 0, 1 / 6)):
            rates = velocity(time + offset * size, *trial)
            total = advanced(total, rates, share * size)
            trial = advanced(state, rates, following * size) if following else total
        state = total
    return state


def steps_needed(velocity: Velocity, noise: Tensor) -> int:
    """The fewest steps that decode `noise` to within the tolerance for every network, judged by doubling."""
    decoded = cache(lambda count: integrate(velocity, noise, None, 0, 1, count)[0])
    for steps in _STEP_COUNTS:
        if (decoded(steps) - decoded(2 * steps)).square().mean(dim=(1, 2)).max() < TOLERANCE**2:
            return steps
    raise ValueError(
        Message("the learned flow is too stiff to solve accurately; use {OTExplainer} or {EOTExplainer}")
    )
