"""Flow matching for many networks at once, each with its own early stopping."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unbraid._utils.arrays import runs, seed_for
from unbraid.maps.flow.field import Field, initial_parameters
from unbraid.maps.flow.threads import on_torch_threads

_BATCH = 256
_ROUND = 50  # steps between checks on the held-out rows
_PATIENCE = 4  # rounds
_VALIDATION_POINTS = 2048
_LARGEST_HELD = 3
# Whitening mixes a trace of the other columns into an indicator. Unblurred, that would give their values away.
_BLUR = 0.5
_SHARD_UNITS = 1024  # hidden units trained together: enough to outweigh Python's share of a step


def _losses(field: Field, points: Tensor, time: Tensor, velocities: Tensor) -> Tensor:
    return (field(time, points)[0] - velocities).square().mean(dim=(1, 2))


class _Paths:
    """Points on the paths from noise to each network's own rows. Padding stays zero.

    A `held` coordinate stays near its row's value all along, so the `moving` ones are learned given it.
    """

    def __init__(self, rows: Tensor, weights: np.ndarray, roles: Tensor, rng: torch.Generator) -> None:
        self.rows, self.rng = rows, rng
        self.moving, self.held = roles.unbind(1)
        self.cumulative = torch.tensor(np.cumsum(weights, axis=1) / weights.sum(axis=1, keepdims=True))

    def draw(self, batches: int, count: int) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Batches of points, times and velocities. They are drawn on the processor, whatever the device."""
        (networks, width, _), half, device = self.rows.shape, count // 2, self.rows.device
        strata = (
            torch.arange(half) + torch.rand(batches, half, generator=self.rng, dtype=torch.float64)
        ) / half
        chosen = torch.searchsorted(self.cumulative, strata.ravel().repeat(networks, 1), right=True).to(
            device
        )
        data = self.rows.gather(2, chosen.clamp_(max=self.rows.shape[2] - 1)[:, None].expand(-1, width, -1))
        data = data.unflatten(2, (batches, half)).movedim(2, 0).repeat(1, 1, 1, 2)
        # Each noise comes with its opposite, which cancels much of the gradient's variance.
        noise = torch.randn(batches, 1, width, half, generator=self.rng).to(device)
        noise = torch.cat([noise, -noise], dim=3)
        order = torch.rand(batches, half, generator=self.rng).argsort(dim=1)
        time = strata.gather(1, order).float().repeat(1, 2)[:, None, None].to(device)
        cos, sin = torch.cos(time * math.pi / 2), torch.sin(time * math.pi / 2)
        points = self.moving * (cos * noise + sin * data) + self.held * (data + _BLUR * noise)
        velocities = self.moving * (math.pi / 2 * (cos * data - sin * noise))
        return list(zip(points, time, velocities, strict=True))


class _Shard:
    """Networks that train together. Each keeps its best state, which is the zero field if nothing helped."""

    def __init__(
        self, rows: Tensor, weights: np.ndarray, held_out: np.ndarray, roles: Tensor, hidden: int, seed: int
    ) -> None:
        rng = torch.Generator().manual_seed(seed)
        self.training = _Paths(rows, weights * ~held_out, roles, rng)
        (self.validation,) = _Paths(rows, weights * held_out, roles, rng).draw(1, _VALIDATION_POINTS)
        initial = initial_parameters(len(rows), rows.shape[1], hidden, rng)
        self.shapes = {name: value.shape[1:] for name, value in initial.items()}
        # One row of numbers for each network, so that a step updates a single tensor.
        self.state = torch.cat([value.flatten(1) for value in initial.values()], dim=1).to(rows.device)
        self.average, self.best = self.state.clone(), self.state.clone()
        self.optimiser = torch.optim.Adam([self.state.requires_grad_()], betas=(0.9, 0.99))
        self.rate, self.stale = 0.8 / hidden, 0
        self.lowest = _losses(Field(self.parameters(self.best)), *self.validation)

    def parameters(self, state: Tensor) -> dict[str, Tensor]:
        pieces = state.split([shape.numel() for shape in self.shapes.values()], dim=1)
        return {
            name: piece.unflatten(1, shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }

    def run_round(self, first: int, steps: int) -> None:
        for step, batch in enumerate(self.training.draw(_ROUND, _BATCH), first):
            self.optimiser.param_groups[0]["lr"] = self.rate * min((step + 1) / 10, 1.05 - step / steps)
            self.state.grad = None
            with torch.enable_grad():
                _losses(Field(self.parameters(self.state)), *batch).sum().backward()
            self.optimiser.step()
            self.average.lerp_(self.state.detach(), max(0.04, 4 / (step + 4)))
        losses = _losses(Field(self.parameters(self.average)), *self.validation)
        better = losses < self.lowest
        self.lowest[better], self.best[better] = losses[better], self.average[better]
        self.stale = 0 if better.any() else self.stale + 1


def train(
    rows: list[np.ndarray],
    weights: np.ndarray,
    folds: np.ndarray,
    live: np.ndarray,
    held: np.ndarray,
    seed: int,
    device: str,
    threads: int,
) -> dict[str, np.ndarray]:
    """Parameters, members x blocks x ..., for whitened `rows` (for each member, blocks x rows x coordinates).

    A member trains on the other folds, and its own fold decides when to stop. The `held` coordinates do
    not move, but steer the others.
    """
    members, (blocks, width) = len(rows), live.shape
    hidden, steps = (32, 400) if width <= 3 else (64, 800) if width <= 12 else (128, 1500)
    # A rare indicator is far from its mean, so the networks see it shrunk.
    shrink = np.where(held, np.minimum(_LARGEST_HELD / np.abs(rows).max(axis=(0, 2)).clip(1), 1), 1)
    seen = np.concatenate([each * shrink[:, None] for each in rows])
    data = torch.tensor(seen.transpose(0, 2, 1), dtype=torch.float32, device=device)
    masks = np.tile(np.stack([live & ~held, held], axis=1), (members, 1, 1))
    roles = torch.tensor(masks[..., None], dtype=torch.float32, device=device)
    held_out = folds == np.repeat(np.arange(members), blocks)[:, None]
    count = -(-len(data) * hidden // _SHARD_UNITS) if device == "cpu" else 1

    def start(run: slice) -> _Shard:
        return _Shard(data[run], weights, held_out[run], roles[run], hidden, seed_for(seed, run.start))

    shards = on_torch_threads(start, list(runs(len(data), -(-len(data) // count))), threads)
    for first in range(0, steps, _ROUND):
        if learning := [shard for shard in shards if shard.stale < _PATIENCE]:
            on_torch_threads(partial(_Shard.run_round, first=first, steps=steps), learning, threads)
    best = shards[0].parameters(torch.cat([shard.best for shard in shards]).cpu())
    networks = {
        name: value.unflatten(0, (members, blocks)).contiguous().numpy() for name, value in best.items()
    }
    networks["weight0"] *= shrink[:, None]
    return networks
