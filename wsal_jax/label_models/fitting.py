"""Expectation-maximisation, written once for every method."""

from dataclasses import replace
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wsal_jax._core import Status, choose, iterate, jit, pytree
from wsal_jax.label_models.ballots import (
    AnyVotes,
    Ballots,
    add_up,
    count,
    count_own,
    favourites,
    float_type,
    is_soft,
    squared,
)
from wsal_jax.label_models.blocks import cached_rows, sum_blocks
from wsal_jax.label_models.method import Counts, Method, Setup, source_weights
from wsal_jax.label_models.stated import constrain, grouping
from wsal_jax.label_models.tables import Tables, pin, posterior


@pytree
class Fit:
    """A fitted label model.

    Attributes:
        tables: What `posterior` and `contributions` take.
        accuracy: The estimated share of each source's votes that are right.
        doubt: The standard deviation of the error in `accuracy` that more rows would not remove.
        weight: How far each source's vote lifts the logit of its class, on average.
        status: How the fit ended.
    """

    tables: Tables
    accuracy: Float[Array, " sources"]
    doubt: Float[Array, " sources"]
    weight: Float[Array, " sources"]
    status: Status
    counts: Counts
    setup: Setup


@pytree
class Stride:
    """The state of EM with Nesterov momentum, which is dropped whenever a step turns back."""

    tables: Tables
    ahead: Tables
    age: Float[Array, ""]


_State: TypeAlias = tuple[Stride, Counts, Array]


@jit(static=("n_classes", "differentiable"))
def fit(
    method: Method,
    votes: AnyVotes,
    n_classes: int,
    *,
    weights: Float[Array, " rows"] | None = None,
    gold: Int[Array, " rows"] | None = None,
    class_prior: Float[Array, " classes"] | None = None,
    trust: Float[Array, " sources"] | None = None,
    groups: Int[Array, " sources"] | None = None,
    differentiable: bool = False,
) -> Fit:
    """Fit a label model by EM, starting from the majority vote.

    Args:
        method: `Auto()`, `OneCoin()`, `DawidSkene()`, `Triplet()`, `Majority()` or your own.
        votes: Class codes with -1 to abstain, soft votes, or a `VoteList`.
        n_classes: The number of classes.
        weights: How many times each row counts; 0 marks padding.
        gold: True labels, with -1 where unknown. Those rows are pinned.
        class_prior: The class shares. By default they are estimated.
        trust: For each source, the chance that it knows the class rather than guesses: 0 mutes
            it, 1 overrides all others, and NaN leaves its weight to the fit.
        groups: A number for each source. Sources with the same number count as one.
        differentiable: Run a scan of fixed length, so that `jax.grad` can pass through the fit.
    """
    dtype = float_type(method, votes, weights, class_prior, trust)
    ballots = Ballots.of(votes, n_classes, weights, gold, dtype)
    setup, counts = begin(method, ballots, class_prior, trust, groups)
    return conclude(method, *refine(method, ballots, setup, counts, differentiable))


@jit
def begin(
    method: Method,
    ballots: Ballots,
    class_prior: Array | None = None,
    trust: Array | None = None,
    groups: Array | None = None,
) -> tuple[Setup, Counts]:
    """What the fit holds fixed, and the counts under the majority vote."""
    n_sources, n_classes, dtype = ballots.votes.shape[1], ballots.n_classes, ballots.weights.dtype
    stated = {"class_prior": class_prior, "trust": trust, "groups": groups}
    for (name, array), size in zip(stated.items(), [n_classes, n_sources, n_sources], strict=True):
        if array is not None and array.shape != (size,):
            raise ValueError(f"{name} needs shape ({size},); got {array.shape}")
    group, share = grouping(groups, n_sources, dtype)
    share = share if trust is None else jnp.where(trust == 0, 0, share)
    setup = prepare(method, ballots, Setup(class_prior, trust, group, share))
    tally = add_up(favourites(ballots.votes), jnp.repeat(setup.share[:, None], n_classes, axis=1))
    cast = ballots.weights @ tally
    # Where only one class gets votes, the rows without a vote are those of the others.
    unvoted = jnp.where((cast > 0).sum() == 1, cast == 0, cast + 1)
    tally += 1e-6 * unvoted[None] / unvoted.sum()
    return setup, _counts(method, ballots, pin(tally / tally.sum(1, keepdims=True), ballots.gold))


@jit
def prepare(method: Method, ballots: Ballots, setup: Setup) -> Setup:
    """`method.prepare`, which sees each soft vote as its favourite class."""
    return method.prepare(replace(ballots, votes=favourites(ballots.votes)), setup)


@jit(static=("differentiable",))
def refine(
    method: Method, ballots: Ballots, setup: Setup, counts: Counts, differentiable: bool = False
) -> tuple[Setup, Counts, Status]:
    """Run EM from the given counts."""
    start = (_first_stride(method, counts, setup), counts)

    def step(state: _State) -> tuple[_State, Array]:
        stride, counts, refuted = state
        if setup.class_prior is not None:
            # A wrong prior can make the mirror image the likelier fit. Start again without it.
            right, cast = (setup.share @ x.sum(axis=1) for x in (counts.right, counts.votes))
            is_mirrored = ~refuted & (right * ballots.n_classes < cast)
            stride, counts = choose(is_mirrored, start, (stride, counts))
            refuted |= is_mirrored
        stride, change = advance(method, stride, counts, replace(setup, prior_refuted=refuted))
        return (stride, expect(method, stride.ahead, ballots, counts.votes), refuted), change

    (_, counts, refuted), status = iterate(
        step,
        (*start, jnp.asarray(setup.prior_refuted, bool)),
        max_steps=method.max_steps,
        tol=method.tol,
        differentiable=differentiable,
    )
    return replace(setup, prior_refuted=refuted), counts, status


@jit
def expect(method: Method, tables: Tables, ballots: Ballots, votes: Array | None = None) -> Counts:
    """The E-step. `votes` are the counts of votes, if they are already known."""

    def of_block(cast: AnyVotes, weights: Array, gold: Array | None) -> Counts:
        block = Ballots(cast, weights, gold, ballots.n_classes)
        return _counts(method, block, posterior(tables, favourites(cast), gold), votes)

    rows = ballots.votes, ballots.weights, ballots.gold
    size = cached_rows(ballots.votes, ballots.n_classes)
    counts = sum_blocks(of_block, *rows, size=size, n_rows=ballots.n_rows)
    return counts if votes is None else replace(counts, votes=votes)


def _maximise(method: Method, counts: Counts, setup: Setup) -> Tables:
    """The M-step."""
    learned = method.update(counts, setup)
    tables = constrain(learned, setup)
    return replace(
        tables, log_prior=jnp.where(setup.prior_refuted, learned.log_prior, tables.log_prior)
    )


def _first_stride(method: Method, counts: Counts, setup: Setup) -> Stride:
    """The state before any step."""
    shapes = jax.eval_shape(_maximise, method, counts, setup)
    zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    return Stride(zeros, zeros, jnp.full((), -1, counts.votes.dtype))


@jit
def advance(method: Method, stride: Stride, counts: Counts, setup: Setup) -> tuple[Stride, Array]:
    """An M-step from the counts at `stride.ahead`, and how far it moved the tables."""
    tables = _maximise(method, counts, setup)
    share = jnp.maximum(setup.share, 1e-6)[:, None]
    scale = counts.votes / share / jnp.maximum((share * counts.votes).sum(), 1e-9)

    def moved(since: Tables) -> Array:
        """The change as one vector, scaled so that copies count once and typical votes most."""
        cells = (tables.margins - since.margins) * jnp.sqrt(scale)
        bias = tables.bias - since.bias
        bias = (bias - bias @ counts.class_shares) * jnp.sqrt(counts.class_shares)
        return jax.lax.stop_gradient(jnp.concatenate([cells.ravel(), bias]))

    step, progress = moved(stride.ahead), moved(stride.tables)
    age = jnp.where(step @ progress < 0, 0, stride.age + 1)
    push = jnp.maximum(age - 1, 0) / (age + 2)
    ahead = jax.tree.map(lambda new, old: new + push * (new - old), tables, stride.tables)
    change = jnp.sqrt(jnp.maximum(step @ step, progress @ progress))
    return Stride(tables, ahead, age), jnp.where(stride.age < 0, change + 1, change)


@jit
def conclude(method: Method, setup: Setup, counts: Counts, status: Status) -> Fit:
    """The fit, given the last counts."""
    tables = constrain(method.finish(counts, setup), setup)
    accuracy, weight = method.accuracy(counts, setup), source_weights(tables, counts)
    return Fit(tables, accuracy, method.doubt(setup), weight, status, counts, setup)


def _counts(method: Method, ballots: Ballots, beliefs: Array, votes: Array | None = None) -> Counts:
    weights, n_classes = ballots.weights[:, None], ballots.n_classes
    hard, weighted = favourites(ballots.votes), beliefs * weights
    if not method.keeps_confusion(hard.shape[1], n_classes):
        votes = count(hard, weights, n_classes)[:, :, 0] if votes is None else votes
        return Counts(weighted.sum(axis=0), votes, count_own(hard, weighted))
    joint = count(hard, weighted, n_classes)
    counts = Counts(weighted.sum(axis=0), joint.sum(axis=2) if votes is None else votes, joint)
    if not is_soft(hard):
        return counts
    squares = count(squared(ballots.votes), weights, n_classes).sum(axis=(1, 2))
    return replace(counts, soft=count(ballots.votes, weighted, n_classes), squares=squares)
