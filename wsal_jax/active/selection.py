"""Pick a batch greedily, each row conditioned on the earlier ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import jit
from wsal_jax.active.clusters import LCMD
from wsal_jax.active.design import Design, PerRow, Random, Shortlisting, Strategy, make_design
from wsal_jax.active.ledger import Ledger
from wsal_jax.active.variance import MaxVariance, VarianceReduction
from wsal_jax.blr import Model

Count = int | Int[Array, ""]

STRATEGIES: dict[str, Callable[[], Strategy]] = {
    "random": Random,
    "max_variance": MaxVariance,
    "variance_reduction": VarianceReduction,
    "lcmd": LCMD,
}


@jit(static=("size", "dtype"))
def select(
    key: PRNGKeyArray,
    model: Model,
    pool: Float[Array, "rows features"],
    known: Int[Array, " known"],
    strategy: Strategy | None = None,
    size: int = 1,
    *,
    n: Count | None = None,
    n_pending: Count = 0,
    batch: Count | None = None,
    available: Bool[Array, " rows"] | None = None,
    weights: PerRow | None = None,
    means: PerRow | None = None,
    dtype: Any = None,
) -> Int[Array, " size"]:
    """The positions of the next `size` rows to label, with -1 once none is left or all score NaN.

    Copies of a known row come last. Only a strategy with `replicates = True` takes copies of
    labelled rows like any other row, and it too spreads a batch over distinct rows.

    Args:
        model: Gives the features and the scales of prior and noise.
        known: The positions that have a label or await one; -1 is padding.
        strategy: By default `VarianceReduction()`.
        n: Stop after this many picks. Unlike `size`, it is traced.
        n_pending: How many of `known`, from the first, still await their label.
        batch: Make several batches of this size, each as if the earlier ones were answered.
        available: The rows that can be picked, if not all that are unknown.
        weights: How much each row counts in the pool. A row of weight 0 is never picked.
        means: Predictions to show the strategy, in place of the model's.
        dtype: The precision in which to score rows, if not that of the pool.
    """
    if pool.ndim != 2 or known.ndim != 1:
        raise ValueError(f"pool needs two axes and known one; got {pool.shape} and {known.shape}")
    rule = VarianceReduction() if strategy is None else strategy
    # Picks are whole numbers, and the loops below have no reverse derivative.
    model, pool, weights, means, rule = jax.lax.stop_gradient((model, pool, weights, means, rule))
    known = jnp.pad(known.astype(jnp.int32), (0, size), constant_values=-1)
    design = make_design(model, pool, known, available, weights, means, dtype)
    replicates = getattr(rule, "replicates", False)
    ledger = Ledger.open(pool, design, size, n_pending if replicates else len(known))
    if replicates and batch is not None:
        ledger = replace(ledger, period=jnp.asarray(batch, jnp.int32))
    state = rule.start(key, ledger.view(design))
    scores = rule.scores(state, ledger.view(design))
    is_broken = (jnp.isnan(scores) & design.available).any() & ~jnp.isfinite(scores).any()
    n = jnp.minimum(size if n is None else jnp.minimum(n, size), design.available.sum())
    n *= ~is_broken
    if size == 1:
        return jnp.where(n > 0, _best(scores, design.available), -1)[None]
    pick = _by_shortlists if isinstance(rule, Shortlisting) else _one_by_one
    return pick(key, rule, state, design, ledger, n).known[-size:]


def _one_by_one(
    key: PRNGKeyArray, rule: Any, state: Any, design: Design, ledger: Ledger, n: Count
) -> Ledger:
    def pick(_: Count, carry: tuple[Any, Ledger]) -> tuple[Any, Ledger]:
        state, ledger = carry
        position = _best(rule.scores(state, ledger.view(design)), ledger.available)
        ledger = ledger.after(position, ledger.prints[position])
        return rule.condition(state, ledger.view(design), position), ledger

    return jax.lax.fori_loop(0, n, pick, (state, ledger))[1]


def _by_shortlists(
    key: PRNGKeyArray, rule: Any, state: Any, design: Design, ledger: Ledger, n: Count
) -> Ledger:
    """Score the pool, pick among its best rows while they beat the floor, and score it again."""

    def one_list(carry: tuple[Any, Ledger]) -> tuple[Any, Ledger]:
        state, ledger = carry
        whole, first = ledger.view(design), ledger.n_picked
        short = rule.shortlist(jax.random.fold_in(key, first), state, whole)
        narrowed, start = whole.take(short.positions, short.weights), ledger.take(short.positions)
        most_copies, is_holding_back = ledger.fewest_copies, (whole.available & ~whole.fresh).any()

        def view(listed: Ledger) -> Design:
            fresh = listed.available & (listed.copies <= most_copies)
            return replace(narrowed, available=listed.available, fresh=fresh)

        def goes_on(carry: tuple) -> Bool[Array, ""]:
            _, scores, listed = carry
            # A new batch frees the copies that were held back, and so are not on the list.
            is_current = ~(is_holding_back & listed.is_between_batches)
            is_best = (scores.max() > short.floor) & is_current
            return (listed.n_picked < n) & (is_best | (listed.n_picked == first))

        def pick(carry: tuple) -> tuple:
            state, scores, listed = carry
            place = _best(scores, listed.available)
            taken = short.positions[place], listed.prints[place]
            state, listed = rule.condition(state, view(listed), place), listed.after(*taken)
            return state, rule.scores(state, view(listed)), listed

        scores = rule.scores(short.state, view(start))
        listed = jax.lax.while_loop(goes_on, pick, (short.state, scores, start))[2]
        return state, ledger.caught_up(listed)

    def next_list(carry: tuple[Any, Ledger]) -> tuple[Any, Ledger]:
        state, ledger = carry
        rescored = partial(rule.rescore, design=ledger.view(design))
        return one_list(
            (jax.lax.cond(ledger.n_picked > 0, rescored, lambda same: same, state), ledger)
        )

    return jax.lax.while_loop(lambda carry: carry[1].n_picked < n, next_list, (state, ledger))[1]


def _best(scores: PerRow, available: Bool[Array, " rows"]) -> Int[Array, ""]:
    """The first available row of the highest score. Two plain reductions outrun one argmax."""
    lowest = jnp.finfo(jnp.result_type(scores, 1.0)).min
    scores = jnp.where(available, jnp.where(scores > lowest, scores, lowest), -jnp.inf)
    positions = jnp.arange(len(scores), dtype=jnp.int32)
    return jnp.where(scores == scores.max(), positions, len(scores)).min()
