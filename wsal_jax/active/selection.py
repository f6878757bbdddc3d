"""Pick a batch greedily, each row conditioned on the earlier ones."""

from functools import partial
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from wsal_jax._core import jit
from wsal_jax.active.design import Position, Shortlisting, Strategy
from wsal_jax.active.ledger import Ledger
from wsal_jax.joint.model import Design, Model, PerRow, Request

Count = int | Int[Array, ""]


def as_strategy(strategy: Strategy | str, model: Model, state: Any) -> Strategy:
    """The strategy that a name stands for under this model. "auto" is the model's default."""
    if isinstance(strategy, Strategy) and not isinstance(strategy, type):
        return strategy
    named = strategies_for(model)
    if strategy == "auto":
        if _task(model) == "classification":
            return named["variance_reduction"]
        return import_module("wsal_jax.active.regression").default_strategy(model, state)
    if not isinstance(strategy, str) or strategy not in named:
        names = ", ".join(map(repr, ["auto", *named]))
        raise ValueError(
            f"for {_task(model)}, strategy must be one of {names}, "
            f"or an instance of active.Strategy, not {strategy!r}."
        )
    return named[strategy]


def strategies_for(model: Model) -> dict[str, Strategy]:
    """The built-in strategies that suit a model, by name."""
    return import_module(f"wsal_jax.active.{_task(model)}").STRATEGIES


def select(
    key: PRNGKeyArray,
    model: Model,
    state: Any,
    strategy: Strategy | str = "auto",
    size: int = 1,
    *,
    n: Count | None = None,
    pending: Int[Array, " pending"] | None = None,
    available: Bool[Array, " rows"] | None = None,
    cost: PerRow | None = None,
) -> Int[Array, " size"]:
    """The positions of the next `size` rows to label, with -1 once none is left or all score NaN.

    Args:
        key: One key serves a whole run, since the number of known rows is folded into it.
        model: A `joint.Classifier`, a `joint.Regressor` or your own `joint.Model`.
        state: From its `init` or `update`.
        strategy: A `Strategy`, or the name of one.
        size: The length of the result, which is static.
        n: Stop after this many picks. It is traced.
        pending: The positions that await an answer; -1 is padding.
        available: The rows that can be picked, if not all that are unknown.
        cost: What an answer costs for each row.
    """
    rule = as_strategy(strategy, model, state)
    return pick(key, model, state, rule, size, n=n, pending=pending, available=available, cost=cost)


@jit(static=("size",))
def pick(
    key: PRNGKeyArray,
    model: Model,
    state: Any,
    strategy: Any,
    size: int = 1,
    *,
    n: Count | None = None,
    pending: Int[Array, " pending"] | None = None,
    available: Bool[Array, " rows"] | None = None,
    cost: PerRow | None = None,
) -> Int[Array, " size"]:
    """`select`, for a strategy that is no name."""
    # Picks are whole numbers, and the loops below have no reverse derivative.
    model, state, strategy, cost = jax.lax.stop_gradient((model, state, strategy, cost))
    pending = jnp.zeros(0, jnp.int32) if pending is None else pending.astype(jnp.int32)
    available = state.weights > 0 if available is None else available
    key = jax.random.fold_in(key, jnp.sum(pending >= 0) + jnp.sum(state.positions >= 0))
    request = Request(available, pending, cost, not getattr(strategy, "accepts_padding", False))
    design = model.design(key, state, request)
    n_counted = len(pending) if getattr(strategy, "replicates", False) else len(design.known)
    ledger = Ledger.open(design, size, n_counted)
    n = jnp.minimum(size if n is None else jnp.minimum(n, size), ledger.available.sum())
    loop = _by_shortlists if isinstance(strategy, Shortlisting) else _one_by_one
    places = loop(key, strategy, strategy.start(key, ledger.view(design)), design, ledger, n).picks
    return jnp.where((places >= 0) & (jnp.arange(size) < n), design.positions[places], -1)


def _one_by_one(
    key: PRNGKeyArray, rule: Any, state: Any, design: Design, ledger: Ledger, n: Count
) -> Ledger:
    def step(_: Count, carry: tuple[Any, Ledger]) -> tuple[Any, Ledger]:
        state, ledger = carry
        place, is_valid = _best(rule.scores(state, ledger.view(design)), ledger.available)
        ledger = ledger.after(place, is_valid)
        return rule.condition(state, ledger.view(design), place), ledger

    if ledger.size == 1:
        return step(0, (state, ledger))[1]
    return jax.lax.fori_loop(0, n, step, (state, ledger))[1]


def _by_shortlists(
    key: PRNGKeyArray, rule: Any, state: Any, design: Design, ledger: Ledger, n: Count
) -> Ledger:
    """Score the pool, pick among its best rows while they beat the floor, and score it again."""

    def one_list(state: Any, ledger: Ledger) -> Ledger:
        whole, first = ledger.view(design), ledger.n_picked
        short = rule.shortlist(jax.random.fold_in(key, first), state, whole)
        narrowed, start = whole.take(short.positions, short.weights), ledger.take(short.positions)
        most_copies = ledger.fewest_copies

        def goes_on(carry: tuple) -> Bool[Array, ""]:
            _, scores, listed = carry
            is_best = jnp.any(listed.available & (scores > short.floor))
            return (listed.n_picked < n) & (is_best | (listed.n_picked == first))

        def step(carry: tuple) -> tuple:
            state, scores, listed = carry
            place, is_valid = _best(scores, listed.available)
            state = rule.condition(state, listed.view(narrowed, most_copies), place)
            listed = listed.after(place, is_valid)
            return state, rule.scores(state, listed.view(narrowed, most_copies)), listed

        carry = short.state, rule.scores(short.state, start.view(narrowed, most_copies)), start
        return (step(carry) if ledger.size == 1 else jax.lax.while_loop(goes_on, step, carry))[2]

    def next_list(carry: tuple[Any, Ledger]) -> tuple[Any, Ledger]:
        state, ledger = carry
        rescored = partial(rule.rescore, design=ledger.view(design))
        state = jax.lax.cond(ledger.n_picked > 0, rescored, lambda same: same, state)
        return state, ledger.caught_up(one_list(state, ledger))

    if ledger.size == 1:
        return one_list(state, ledger)
    return jax.lax.while_loop(lambda carry: carry[1].n_picked < n, next_list, (state, ledger))[1]


def _best(scores: PerRow, available: Bool[Array, " rows"]) -> tuple[Position, Bool[Array, ""]]:
    """The first available row of the highest score, and whether any score means something.

    Two plain reductions outrun one argmax.
    """
    if scores.shape != available.shape:
        raise ValueError(f"a strategy must give {len(available)} scores; got shape {scores.shape}")
    lowest = jnp.finfo(jnp.result_type(scores, 1.0)).min
    ranks = jnp.where(available, jnp.where(scores > lowest, scores, lowest), -jnp.inf)
    highest, places = ranks.max(), jnp.arange(len(ranks), dtype=jnp.int32)
    is_valid = (highest > lowest) | ~jnp.any(available & jnp.isnan(scores))
    return jnp.where(ranks == highest, places, len(ranks) - 1).min(), is_valid


def _task(model: Model) -> str:
    return "classification" if hasattr(model, "n_classes") else "regression"
