"""Minibatch descent with early stopping and the best checkpoint."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

Rows = tuple[Sequence[Tensor], Tensor]
"""Tensors with one entry per row, and the rows' weights."""


@dataclass
class Training:
    """The best checkpoint, and one loss per epoch that was run."""

    params: list[Tensor]
    best_loss: float = math.inf
    train_losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)


def shuffled_epochs(
    n_rows: int, batch_size: int, epochs: int, seed: int = 0
) -> Iterable[Sequence[Tensor]]:
    """For each epoch, the row positions of its minibatches."""
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        yield torch.randperm(n_rows, generator=generator).split(batch_size)


def descend(
    row_loss: Callable[..., Tensor],
    params: Iterable[Tensor],
    make_optimizer: Callable[[list[Tensor]], torch.optim.Optimizer],
    rows: Rows,
    epochs: Iterable[Sequence[Tensor]],
    validation: Rows | None = None,
    *,
    weight_decay: float = 0.0,
    patience: int = 10,
    min_delta: float = 1e-5,
) -> Training:
    """Lower the weighted mean of `row_loss(params, *data)` over the minibatches, on a copy."""
    params = [param.detach().clone().requires_grad_() for param in params]
    optimizer = make_optimizer(params)
    data, shares = rows[0], rows[1] / rows[1].sum()

    def objective(part: Sequence[Tensor], weights: Tensor) -> Tensor:
        penalty = weight_decay / 2 * sum(param.square().sum() for param in params)
        return row_loss(params, *part) @ weights + penalty

    run, stale = Training([param.detach().clone() for param in params]), 0
    for batches in epochs:
        losses = []
        for batch in batches:
            optimizer.zero_grad()
            loss = objective([column[batch] for column in data], shares[batch] * len(batches))
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        with torch.no_grad():
            if validation is None:
                monitored = float(objective(data, shares))
            else:
                held_out, weights = validation
                monitored = float(row_loss(params, *held_out) @ weights / weights.sum())
        run.train_losses.append(float(torch.stack(losses).mean()))
        run.validation_losses.append(monitored)
        stale = 0 if monitored < run.best_loss - min_delta else stale + 1
        if monitored < run.best_loss:
            run.params, run.best_loss = [param.detach().clone() for param in params], monitored
        if stale >= patience or not math.isfinite(monitored):
            break
    return run
