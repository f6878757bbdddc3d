"""Learning curves of several strategies over many seeds, random picks always among them."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from wsal_jax._core import jit, pytree, static
from wsal_jax.active.design import Strategy
from wsal_jax.active.loop import as_model, simulate
from wsal_jax.active.selection import strategies_for
from wsal_jax.joint.model import Model

Band = Float[Array, "strategies points"]

HIGHER_IS_BETTER = ("macro_f1", "accuracy")


@pytree
class Curves:
    """Test errors as labels arrive. Within a seed, all strategies share the split and the start."""

    n_labels: Int[Array, " points"]
    errors: Float[Array, "strategies seeds points"]
    strategies: tuple[str, ...] = static()
    metric: str = static()

    @property
    def mean(self) -> Band:
        return self.errors.mean(axis=1)

    @property
    def standard_error(self) -> Band:
        """Of `mean`; 0 with one seed."""
        return self.errors.std(axis=1) / max(self.errors.shape[1] - 1, 1) ** 0.5

    @property
    def against_random(self) -> dict[str, float]:
        """Each strategy's error over that of random picks: a geometric mean, after the start."""
        logs = jnp.log(self.errors[:, :, 1:]).mean(axis=(1, 2))
        ratios = jnp.exp(logs - logs[self.strategies.index("random")])
        return dict(zip(self.strategies, ratios.tolist(), strict=True))


def learning_curves(
    key: PRNGKeyArray,
    features: Float[Array, "rows columns"],
    targets: Array,
    strategies: Sequence[str] | Mapping[str, Strategy | str] | None = None,
    *,
    model: Model | str = "regression",
    votes: Any = None,
    n_seeds: int = 20,
    n_start: int = 3,
    steps: int = 20,
    batch: int = 1,
    test_share: float = 0.5,
    metric: str | None = None,
    **settings: Any,
) -> Curves:
    """`simulate` each strategy on labelled data, by default with the model that a learner has.

    Args:
        key: Gives each seed its split, its start and its run.
        features: All rows.
        targets: Their true numbers or classes.
        strategies: Names, or a mapping from names to strategies. By default the built-in ones.
        model: "regression", "classification" or a `joint.Model`.
        votes: Weak labels, a column for each source.
        n_seeds: The runs of each strategy, which go under `vmap`.
        n_start: The random labels that each run starts from.
        steps: The rounds.
        batch: The rows asked in each.
        test_share: The share of rows that each seed holds out.
        metric: One of the model's scores: by default "rmse" for numbers and "macro_f1" for
            classes. For "macro_f1" and "accuracy" the error is one minus the score.
        **settings: Fields of the model, such as `basis`, `prior` or `scales`.
    """
    model = as_model(model, targets, settings)
    known = strategies_for(model)
    if not isinstance(strategies, Mapping):
        names = [name for name in known if not hasattr(known[name], "needs_goal")]
        strategies = {name: name for name in (names if strategies is None else strategies)}
    for unknown in {it for it in strategies.values() if isinstance(it, str)} - {"auto", *known}:
        raise ValueError(f"unknown strategy {unknown!r}; choose from {['auto', *known]}.")
    metric = metric or ("macro_f1" if hasattr(model, "n_classes") else "rmse")
    n_test = round(test_share * len(features))
    if not 0 < n_test < len(features) == len(targets):
        raise ValueError(
            f"test_share={test_share} must leave both pool and test rows, of {len(features)} rows "
            f"with {len(targets)} targets."
        )
    named, errors = {"random": "random", **strategies}, []
    keys, sizes = jax.random.split(key, n_seeds), (n_test, n_start, steps, batch)
    for strategy in named.values():
        rule, name = (None, strategy) if isinstance(strategy, str) else (strategy, None)
        errors.append(_errors(keys, model, (features, targets, votes), rule, name, sizes, metric))
    return Curves(n_start + batch * jnp.arange(steps + 1), jnp.stack(errors), tuple(named), metric)


@jit(static=("name", "sizes", "metric"))
def _errors(
    keys: Shaped[PRNGKeyArray, " seeds"],
    model: Model,
    rows: tuple,
    rule: Any,
    name: Any,
    sizes: tuple[int, int, int, int],
    metric: str,
) -> Float[Array, "seeds points"]:
    (features, targets, votes), (n_test, n_start, steps, batch) = rows, sizes

    def one_seed(key: PRNGKeyArray) -> Array:
        split_key, run_key = jax.random.split(key)
        test, pool = jnp.split(jax.random.permutation(split_key, len(features)), [n_test])
        scores = simulate(
            run_key,
            features[pool],
            targets[pool],
            features[test],
            targets[test],
            model=model,
            votes=None if votes is None else votes[pool],
            start=jnp.arange(n_start),
            strategy=name or rule,
            steps=steps,
            batch=batch,
        ).scores
        if metric not in scores:
            raise ValueError(f"metric must be one of {tuple(scores)}, not {metric!r}.")
        return 1 - scores[metric] if metric in HIGHER_IS_BETTER else scores[metric]

    return jax.vmap(one_seed)(keys)
