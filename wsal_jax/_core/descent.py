"""Minibatch descent with any optax optimizer, early stopping and the best checkpoint.

`_core` does not re-export this module, so that fits without optax do not pay for importing it.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from wsal_jax._core.loop import Status, iterate
from wsal_jax._core.records import pytree, static
from wsal_jax._core.select import choose, lane
from wsal_jax._core.tracing import Scalar, jit

type Params = Any
type RowLoss = Callable[..., Array]
type Rows = tuple[Any, Array]
"""A pytree of arrays with one entry per row, and the rows' weights."""


@pytree
class Plan:
    """How to train. The numbers are traced; `optimizer`, `epochs` and `batch_size` are static.

    Attributes:
        optimizer: A function such as `optax.sgd`, or its name in optax. It is called as
            `optimizer(learning_rate, **options)` inside the traced fit. A ready-made optax
            optimizer works too; it brings its own rate, and each new one compiles anew.
        learning_rate: A number, or an optax schedule, which is static. 0.01 if None.
        options: The optimizer's other arguments, such as `{"momentum": 0.9, "nesterov": True}`.
            Floats and arrays are traced, and the rest are static.
        weight_decay: Adds `weight_decay / 2` times the squared norm of the parameters to the loss.
        epochs: The most passes over the rows.
        batch_size: Rows in a step, or None for all of them.
        patience: Stop, as converged, after this many epochs in a row without progress.
        min_delta: The fall in the monitored loss that counts as progress.
    """

    optimizer: Any = static(default=optax.adam)
    learning_rate: Scalar | Callable[[Array], Any] | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    weight_decay: Scalar = 0.0
    epochs: int = static(default=100)
    batch_size: int | None = static(default=64)
    patience: Scalar = 10
    min_delta: Scalar = 1e-5

    def __post_init__(self) -> None:
        if isinstance(name := self.optimizer, str):
            if not callable(getattr(optax, name, None)):
                raise ValueError(f"optax has no optimizer {name!r}; try 'adam', 'adamw' or 'sgd'")
            object.__setattr__(self, "optimizer", getattr(optax, name))
        if callable(rate := self.learning_rate) and jax.tree.leaves(rate) == [rate]:
            object.__setattr__(self, "learning_rate", jax.tree_util.Partial(rate))
        if not all(map(_is_traced, self.options.values())):
            object.__setattr__(self, "options", _Options.of(self.options))

    def build_optimizer(self) -> optax.GradientTransformationExtraArgs:
        """The optax optimizer, with this plan's numbers in it."""
        optimizer = self.optimizer
        if callable(optimizer):
            rate = 0.01 if self.learning_rate is None else self.learning_rate
            optimizer = optimizer(rate, **self.options)
        elif self.learning_rate is not None or self.options:
            raise ValueError(
                "a ready-made optimizer would ignore learning_rate and options; "
                "leave them out, or pass its function, such as optimizer=optax.adam"
            )
        return optax.with_extra_args_support(optimizer)


@pytree
class _Options(Mapping[str, Any]):
    """Keywords of which only the real numbers are leaves. Flags, sizes and masks are structure."""

    traced: dict[str, Any]
    fixed: tuple[Any, ...] = static()
    structure: Any = static()

    __eq__ = Mapping.__eq__

    @staticmethod
    def of(options: Mapping[str, Any]) -> "_Options":
        traced = {name: value for name, value in options.items() if _is_traced(value)}
        fixed, structure = jax.tree.flatten(
            {name: options[name] for name in options.keys() - traced}
        )
        return _Options(traced, tuple(fixed), structure)

    def __getitem__(self, name: str) -> Any:
        return self._merged()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._merged())

    def __len__(self) -> int:
        return len(self._merged())

    def __repr__(self) -> str:
        return repr(self._merged())

    def _merged(self) -> dict[str, Any]:
        return self.traced | self.structure.unflatten(self.fixed)


def _is_traced(option: Any) -> bool:
    return isinstance(option, float | np.floating | np.ndarray | jax.Array)


@pytree
class Training:
    """A run of training, finished or paused.

    Attributes:
        params: The best checkpoint: the parameters with the lowest monitored loss.
        best_loss: That loss: on the validation rows if given, else the training objective.
        train_losses: The mean minibatch objective of each epoch.
        validation_losses: The monitored loss after each epoch. In both histories the entries
            after `status.steps` epochs repeat the last one.
        status: Converged means that patience ran out; `steps` counts epochs.
        last_params: The parameters after the last step, from which training resumes.
    """

    params: Params
    best_loss: Float[Array, ""]
    train_losses: Float[Array, " epochs"]
    validation_losses: Float[Array, " epochs"]
    status: Status
    last_params: Params
    optimizer_state: Any
    stale_epochs: Int[Array, ""]
    key: PRNGKeyArray

    @property
    def loss(self) -> Float[Array, "..."]:
        """The best loss, or NaN after divergence, so that a sweep never chooses this run."""
        return jnp.where(self.status.diverged, jnp.nan, self.best_loss)


@jit
def start_training(key: PRNGKeyArray, params: Params, plan: Plan) -> Training:
    """A run that has taken no step yet. `key` fixes the order of the minibatches."""
    if plan.epochs < 1 or (plan.batch_size is not None and plan.batch_size < 1):
        raise ValueError(
            f"epochs and batch_size must be at least 1; got {plan.epochs} and {plan.batch_size}"
        )
    unseen = jnp.full(plan.epochs, jnp.inf, jnp.result_type(*jax.tree.leaves(params)))
    state = plan.build_optimizer().init(params)
    stale = jnp.array(0, jnp.int32)
    return Training(params, unseen[0], unseen, unseen, Status.start(), params, state, stale, key)


def shuffle(key: PRNGKeyArray, n_rows: int, batch_size: int) -> Int[Array, "batches size"]:
    """Row positions in random order, one minibatch a row. Positions from `n_rows` up are blanks."""
    n_batches = -(-n_rows // batch_size)
    return jax.random.permutation(key, n_batches * batch_size).reshape(n_batches, batch_size)


def reshuffle(
    key: PRNGKeyArray, epoch: int | Int[Array, ""], shuffled: Int[Array, "batches size"]
) -> Int[Array, "batches size"]:
    """An epoch's minibatches: each column of `shuffled`, rolled by its own random offset.

    Every row comes once, in a new minibatch, without the sort that a fresh permutation needs.
    """
    n_batches, size = shuffled.shape
    offsets = jax.random.randint(jax.random.fold_in(key, epoch), (1, size), 0, n_batches, jnp.int32)
    return jnp.take_along_axis(shuffled, (jnp.arange(n_batches)[:, None] + offsets) % n_batches, 0)


def descend(
    row_loss: RowLoss,
    training: Training,
    plan: Plan,
    rows: Rows,
    validation: Rows | None = None,
    *,
    until: int | Int[Array, ""] | None = None,
    differentiable: bool = False,
    stochastic: bool = False,
) -> Training:
    """Lower the weighted mean of `row_loss(params, data)`, pausing after epoch `until` if given.

    If `stochastic`, each step calls `row_loss(params, data, key)` with a key of its own.
    """
    if differentiable and until is not None:
        raise ValueError("a differentiable run cannot pause; leave out until")
    data, shares = rows[0], rows[1] / rows[1].sum()

    def mean_loss(params: Params, data: Any, shares: Array, *key: Array) -> Float[Array, ""]:
        return jnp.sum(row_loss(params, data, *key) * shares)

    def objective(params: Params, batch: tuple[Any, ...]) -> Float[Array, ""]:
        penalty = plan.weight_decay / 2 * optax.tree.norm(params, squared=True)
        return (mean_loss(params, *batch) + penalty).astype(training.best_loss.dtype)

    def monitor(params: Params) -> Float[Array, ""]:
        if validation is None:
            return objective(params, (data, shares))
        return mean_loss(params, validation[0], validation[1] / validation[1].sum())

    batches_of = _batcher(training.key, data, shares, plan.batch_size)

    def epoch(run: Training) -> tuple[Training, Float[Array, ""]]:
        batches: tuple[Any, ...] = batches_of(run.status.steps)
        if stochastic:
            key = jax.random.fold_in(run.key, plan.epochs + run.status.steps)  # past `reshuffle`'s
            batches += (jax.random.split(key, len(batches[1])),)
        step = _stepper(objective, plan.build_optimizer())
        (params, state), losses = jax.lax.scan(
            step, (run.last_params, run.optimizer_state), batches
        )
        run = dataclasses.replace(run, last_params=params, optimizer_state=state)
        run = _checkpoint(run, plan, losses.mean(), monitor(params).astype(run.best_loss.dtype))
        return run, jnp.where(run.status.finished, 0.0, 1.0) * (run.status.steps < last)

    last = plan.epochs if until is None else jnp.minimum(until, plan.epochs)
    left = jnp.where(training.status.finished, 0, last - training.status.steps)
    most = plan.epochs if differentiable else left
    return iterate(epoch, training, max_steps=most, tol=0.0, differentiable=differentiable)[0]


def _batcher(
    key: PRNGKeyArray, data: Any, shares: Float[Array, " rows"], batch_size: int | None
) -> Callable[[Int[Array, ""]], Rows]:
    """A function from an epoch to its stacked minibatches, each an unbiased view of all rows."""
    n_rows = len(shares)
    if batch_size is None or batch_size >= n_rows:
        return lambda _: jax.tree.map(lambda leaf: leaf[None], (data, shares))
    shuffled = shuffle(key, n_rows, batch_size)

    def batches_of(epoch: Int[Array, ""]) -> Rows:
        positions = reshuffle(key, epoch, shuffled)
        batches, weights = lane((data, shares), jnp.minimum(positions, n_rows - 1))
        return batches, jnp.where(positions < n_rows, weights * len(shuffled), 0)

    return batches_of


def _stepper(
    objective: Callable[[Params, Rows], Float[Array, ""]],
    optimizer: optax.GradientTransformationExtraArgs,
) -> Callable[[tuple[Params, Any], Rows], tuple[tuple[Params, Any], Float[Array, ""]]]:
    """One optimizer step, with the extra arguments that line searches and plateau rules need."""

    def step(carry: tuple[Params, Any], batch: Rows) -> tuple[tuple[Params, Any], Array]:
        params, state = carry
        loss, grad = jax.value_and_grad(objective)(params, batch)
        updates, state = optimizer.update(
            grad, state, params, value=loss, grad=grad, value_fn=lambda at: objective(at, batch)
        )
        return (optax.apply_updates(params, updates), state), loss

    return step


def _checkpoint(
    run: Training, plan: Plan, train_loss: Float[Array, ""], loss: Float[Array, ""]
) -> Training:
    """Record an epoch, keep its parameters if they are the best so far, and judge the run."""
    finite = jnp.isfinite(loss) & jnp.isfinite(train_loss)
    stale = jnp.where(loss < run.best_loss - plan.min_delta, 0, run.stale_epochs + 1)
    params, best_loss = choose(
        finite & (loss < run.best_loss), (run.last_params, loss), (run.params, run.best_loss)
    )
    ahead = jnp.arange(plan.epochs) >= run.status.steps
    return dataclasses.replace(
        run,
        params=params,
        best_loss=best_loss,
        train_losses=jnp.where(ahead, train_loss, run.train_losses),
        validation_losses=jnp.where(ahead, loss, run.validation_losses),
        stale_epochs=stale,
        status=Status(finite & (stale >= plan.patience), ~finite, run.status.steps + 1),
    )
