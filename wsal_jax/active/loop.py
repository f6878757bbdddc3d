"""The loop of questions and answers as one scan, for pools whose true labels are known."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from wsal_jax import joint
from wsal_jax._core import jit, pytree
from wsal_jax._core.matrices import Matrix
from wsal_jax.active.design import Strategy
from wsal_jax.active.selection import select
from wsal_jax.joint.model import Model, PerRow

PerModel = Float[Array, " points"]


@pytree
class Run:
    """A simulated run. Entry 0 of `models`, `n_labels` and each score comes before any pick.

    Attributes:
        start: The positions that had a label from the start.
        picks: The positions asked in each round.
        models: The fitted model after each round, stacked.
        n_labels: How many labels each was fitted on.
        scores: On the test rows, by name. Each is also an attribute: `rmse` and `mae` for
            numbers; `macro_f1`, `accuracy` and `brier` for classes.
    """

    start: Int[Array, " start"]
    picks: Int[Array, "steps batch"]
    models: Any
    n_labels: Int[Array, " points"]
    scores: dict[str, PerModel]

    def __getattr__(self, name: str) -> PerModel:
        if name not in vars(self).get("scores", ()):
            raise AttributeError(f"a Run has no attribute or score {name!r}")
        return self.scores[name]

    def model_at(self, step: int) -> Any:
        """The model after `step` rounds; -1 is the last."""
        return jax.tree.map(lambda leaf: leaf[step], self.models)

    def labelled_at(self, step: int) -> Int[Array, " labelled"]:
        """The positions that the model after `step` rounds was fitted on."""
        rounds = range(len(self.n_labels))[step]
        return jnp.concatenate([self.start, self.picks[:rounds].ravel()])


def as_model(model: Model | str, labels: Any, settings: dict[str, Any]) -> Model:
    """`model` with these fields changed. A task's name stands for the learner's default model."""
    if model == "regression":
        return joint.Regressor(**settings)
    if model == "classification":
        if "n_classes" not in settings:
            settings = settings | {"n_classes": max(int(np.max(labels)) + 1, 2)}
        return joint.Classifier(**settings)
    if isinstance(model, str):
        raise ValueError(f"model must be 'regression', 'classification' or a Model, not {model!r}.")
    return dataclasses.replace(model, **settings)  # type: ignore[type-var]


def simulate(
    key: PRNGKeyArray,
    pool: Matrix,
    targets: Array,
    test_features: Matrix,
    test_targets: Array,
    *,
    model: Model | str = "regression",
    votes: Any = None,
    start: Int[Array, " start"] | None = None,
    strategy: Strategy | str = "auto",
    steps: int = 20,
    batch: int = 1,
    cost: PerRow | None = None,
    **settings: Any,
) -> Run:
    """Call `model.init`, and then `steps` times `select` and `model.update`, as a learner does.

    With `jax.random.key(s)` it asks what `ActiveLearner(random_state=s)` asks. Only the targets of
    picked rows reach a model. The scores are differentiable in the model's numbers.

    Args:
        key: Goes to `init` and to each `select`.
        pool: The rows that can be asked.
        targets: Their true numbers or classes. A class of -1 is never asked.
        test_features: The rows that score each model.
        test_targets: Their true numbers or classes.
        model: "regression", "classification" or a `joint.Model`.
        votes: Weak labels of the pool, as `model.init` takes them.
        start: The positions that have a label from the start.
        strategy: A `Strategy`, or the name of one.
        steps: The rounds.
        batch: The rows asked in each.
        cost: What an answer costs for each row.
        **settings: Fields of the model, such as `basis`, `prior` or `scales`.

    Examples:
        >>> x = np.linspace(-1, 1, 40)[:, None]
        >>> y = (x[:, 0] > 0.3).astype(int)
        >>> options = {"model": "classification", "basis": "linear", "steps": 2, "batch": 4}
        >>> run = simulate(jax.random.key(0), x, y, x, y, **options)
        >>> run.n_labels.tolist(), run.picks.shape, run.accuracy.shape
        ([0, 4, 8], (2, 4), (3,))
    """
    model = as_model(model, targets, settings)
    start = jnp.zeros(0, jnp.int32) if start is None else jnp.asarray(start, jnp.int32)
    total = len(start) + steps * batch
    if not total <= len(pool) == len(targets) or targets.shape[1:] != test_targets.shape[1:]:
        raise ValueError(
            f"a run of {total} labels needs a pool at least that large, with one target a row and "
            f"test targets alike; got {pool.shape}, {targets.shape}, {test_targets.shape}"
        )
    name, rule = (strategy, None) if isinstance(strategy, str) else (None, strategy)
    rows = pool, targets, votes, cost
    return _run(key, model, rows, (test_features, test_targets), start, rule, name, steps, batch)


@jit(static=("name", "steps", "batch"))
def _run(
    key: PRNGKeyArray,
    model: Model,
    rows: tuple,
    test: tuple,
    start: Array,
    rule: Any,
    name: Any,
    steps: int,
    batch: int,
) -> Run:
    pool, targets, votes, cost = rows
    unlabelled = model.init(key, pool, votes)
    options = {"available": targets >= 0 if hasattr(model, "n_classes") else None, "cost": cost}

    def step(known: Array, n_labels: Array) -> tuple[Array, tuple]:
        state = model.update(unlabelled, known, targets[known])
        n = jnp.minimum(len(known) - n_labels, batch)
        picks = select(key, model, state, name or rule, batch, n=n, **options)
        known = known.at[n_labels + jnp.arange(batch)].set(picks, mode="drop")
        return known, (state.model, model.scores(state, *test))

    n_labels = len(start) + batch * jnp.arange(steps + 1)
    known = jnp.pad(start, (0, steps * batch), constant_values=-1)
    known, (models, scores) = jax.lax.scan(step, known, n_labels)
    return Run(start, known[len(start) :].reshape(steps, batch), models, n_labels, scores)
