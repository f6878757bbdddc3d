"""Expectation-maximisation, written once for every method."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Status, choose, iterate, jit, pytree
from wsal_jax.label_models.auto import Auto
from wsal_jax.label_models.blocks import block_rows, sum_blocks
from wsal_jax.label_models.classic import DawidSkene, Majority, OneCoin
from wsal_jax.label_models.method import Counts, Fit, Method, Setup, source_weights
from wsal_jax.label_models.stated import Stated, constrain, make_setup
from wsal_jax.label_models.tables import Tables, clamp_gold, posterior
from wsal_jax.label_models.triplet import Triplet
from wsal_jax.label_models.votes import (
    AnyVotes,
    VoteBatch,
    add_up,
    count,
    count_own,
    favourites,
    float_type,
    is_soft,
    squared,
)

METHODS: dict[str, Method] = {
    "auto": Auto(),
    "majority": Majority(),
    "one_coin": OneCoin(),
    "dawid_skene": DawidSkene(),
    "triplet": Triplet(),
}


@pytree
class EMState:
    """EM with Nesterov momentum, which restarts whenever a step turns back.

    Attributes:
        tables: The result of the last M-step.
        ahead: Those tables extrapolated: where the next E-step is taken.
        age: The steps since the momentum restarted, or -1 before the first.
        change: The length of the last step.
    """

    tables: Tables
    ahead: Tables
    age: Float[Array, ""]
    change: Float[Array, ""]


type _Carry = tuple[EMState, Counts, Array]
type Ending = tuple[Setup, Counts, Status]


def fit(
    method: Method | str,
    votes: AnyVotes,
    n_classes: int,
    *,
    weights: Float[Array, " rows"] | None = None,
    gold: Int[Array, " rows"] | None = None,
    class_prior: Float[Array, " classes"] | None = None,
    trust: Float[Array, " sources"] | None = None,
    groups: Int[Array, " sources"] | None = None,
    abstaining: Bool[Array, " sources"] | None = None,
    differentiable: bool = False,
) -> Fit:
    """Fit a label model by EM, starting from the majority vote.

    Args:
        method: "auto", "majority", "one_coin", "dawid_skene", "triplet", or a `Method`.
        votes: Class codes with -1 to abstain, soft votes, or a `VoteList`.
        n_classes: The number of classes.
        weights: How many times each row counts; 0 marks padding.
        gold: True labels, with -1 where unknown. EM clamps their rows, and the default method is
            then corrected by them. Choose the rows at random or by their votes.
        class_prior: The class shares. By default they are estimated.
        trust: For each source, the chance that it knows the class rather than guesses: 0 mutes
            it, 1 overrides all others, and NaN leaves its weight to the fit.
        groups: A number for each source. Sources with the same number count as one.
        abstaining: If sources saw only some rows, whether each ever declined one that it saw.
            By default every source saw every row.
        differentiable: Run a scan of fixed length, so that `jax.grad` can pass through the fit.

    Example:
        >>> votes = jnp.array([[0, 0, -1], [1, 1, 0], [-1, 1, 1], [0, -1, 0]])
        >>> posterior(fit("auto", votes, 2).tables, votes).argmax(axis=1).tolist()
        [0, 1, 1, 0]
    """
    stated = Stated(class_prior, trust, groups, abstaining)
    return _fit(as_method(method), votes, n_classes, weights, gold, stated, differentiable)


def as_method(method: Method | str) -> Method:
    """The method that a name stands for, or the given instance."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(
            f"method must be one of {', '.join(map(repr, METHODS))}, or an instance of "
            f"label_models.Method, not {method!r}."
        )
    return METHODS[method]


@jit(static=("n_classes", "differentiable"))
def _fit(
    method: Method,
    votes: AnyVotes,
    n_classes: int,
    weights: Array | None,
    gold: Array | None,
    stated: Stated,
    differentiable: bool,
) -> Fit:
    dtype = float_type(method, votes, weights, stated.class_prior, stated.trust)
    batch = VoteBatch.of(votes, n_classes, weights, gold, dtype)
    result = estimate(method, batch, stated, differentiable)
    return result if gold is None else correct(method, result, batch, batch)


@jit(static=("differentiable",))
def estimate(method: Method, batch: VoteBatch, stated: Stated, differentiable: bool = False) -> Fit:
    """The first half of `fit`: every stage of EM."""

    def stage(setup: Setup, _: None) -> tuple[Setup, Ending]:
        start = _vote_counts(method, batch, setup.share)
        ending = converge(method, batch, replace(setup, start=start), start, differentiable)
        return method.revise(ending[1], setup), ending

    hard = replace(batch, votes=favourites(batch.votes))
    setup = method.prepare(hard, make_setup(batch, stated))
    n_stages = method.n_stages(len(setup.share), batch.n_classes)
    endings = jax.lax.scan(stage, setup, length=n_stages)[1]
    return finalize(method, *jax.tree.map(lambda stages: stages[-1], endings))


@jit
def correct(method: Method, result: Fit, labelled: VoteBatch, batch: VoteBatch) -> Fit:
    """The second half of `fit`, which iterates over `labelled` and reads `batch` once."""
    return method.correct(result, labelled, batch)


def converge(
    method: Method, batch: VoteBatch, setup: Setup, counts: Counts, differentiable: bool
) -> Ending:
    """Run EM from the given counts."""
    shapes = jax.eval_shape(_maximise, method, counts, setup)
    start = first_state(jax.tree.map(jnp.zeros_like, shapes)), counts

    def step(carry: _Carry) -> tuple[_Carry, Array]:
        state, counts, refuted = carry
        if setup.class_prior is not None:
            # A wrong prior can make the mirror image the likelier fit. Start again without it.
            right, cast = (setup.share @ x.sum(axis=1) for x in (counts.right, counts.votes))
            is_mirrored = ~refuted & (right * batch.n_classes < cast)
            state, counts = choose(is_mirrored, start, (state, counts))
            refuted |= is_mirrored
        state, left = m_step(method, state, counts, replace(setup, prior_refuted=refuted))
        return (state, e_step(method, state.ahead, batch, counts.votes), refuted), left

    (_, counts, refuted), status = iterate(
        step,
        (*start, jnp.asarray(False)),
        max_steps=method.max_steps,
        tol=method.tol,
        differentiable=differentiable,
    )
    return replace(setup, prior_refuted=refuted), counts, status


@jit
def first_state(tables: Tables) -> EMState:
    """The state before any step. `tables` only give the shapes."""
    zero = tables.log_prior[0] * 0
    return EMState(tables, tables, zero - 1, zero)


@jit
def e_step(method: Method, tables: Tables, batch: VoteBatch, votes: Array | None = None) -> Counts:
    """The expected counts under `tables`. `votes` are the counts of votes, if already known."""

    def of_block(cast: AnyVotes, weights: Array, gold: Array | None) -> Counts:
        block = VoteBatch(cast, weights, gold, batch.n_classes)
        return _counts(method, block, posterior(tables, favourites(cast), gold), votes)

    rows = batch.votes, batch.weights, batch.gold
    size = block_rows(batch.votes, batch.n_classes)
    counts = sum_blocks(of_block, *rows, size=size, n_rows=batch.n_rows)
    return counts if votes is None else replace(counts, votes=votes)


@jit
def m_step(method: Method, state: EMState, counts: Counts, setup: Setup) -> tuple[EMState, Array]:
    """The next state, given the counts at `state.ahead`, and the distance that is left to go."""
    tables = _maximise(method, counts, setup)
    share = jnp.maximum(setup.share, 1e-6)[:, None]
    scale = counts.votes / share / jnp.maximum((share * counts.votes).sum(), 1e-9)

    def moved(since: Tables) -> Array:
        """The change as one vector, scaled so that copies count once and typical votes most."""
        cells = (tables.margins - since.margins) * jnp.sqrt(scale)
        bias = tables.bias - since.bias
        bias = (bias - bias @ counts.class_shares) * jnp.sqrt(counts.class_shares)
        return jax.lax.stop_gradient(jnp.concatenate([cells.ravel(), bias]))

    step, progress = moved(state.ahead), moved(state.tables)
    age = jnp.where(step @ progress < 0, 0, state.age + 1)
    push = jnp.maximum(age - 1, 0) / (age + 2)
    ahead = jax.tree.map(lambda new, old: new + push * (new - old), tables, state.tables)
    change = jnp.sqrt(jnp.maximum(step @ step, progress @ progress))
    # Steps that shrink quickly add up to a geometric series, which is less than the last of them.
    left = change * change / jnp.maximum(state.change - change, change + 1e-30)
    is_first = state.age < 0
    state = EMState(tables, ahead, age, jnp.where(is_first, 0, change))
    return state, jnp.where(is_first, change + 1, left)


@jit
def finalize(method: Method, setup: Setup, counts: Counts, status: Status) -> Fit:
    """The fit, given the last counts."""
    tables = constrain(method.finish(counts, setup), setup)
    accuracy, weight = method.accuracy(counts, setup), source_weights(tables, counts)
    return Fit(tables, accuracy, *method.doubt(counts, setup), weight, status, counts, setup)


def _maximise(method: Method, counts: Counts, setup: Setup) -> Tables:
    learned = method.update(counts, setup)
    tables = constrain(learned, setup)
    return replace(
        tables, log_prior=jnp.where(setup.prior_refuted, learned.log_prior, tables.log_prior)
    )


def _vote_counts(method: Method, batch: VoteBatch, share: Array) -> Counts:
    """The counts if each row's class followed the shares of its votes."""
    tally = add_up(favourites(batch.votes), jnp.repeat(share[:, None], batch.n_classes, axis=1))
    cast = batch.weights @ tally
    # Where only one class gets votes, the rows without a vote are those of the others.
    unvoted = jnp.where((cast > 0).sum() == 1, cast == 0, cast + 1)
    tally += 1e-6 * unvoted[None] / unvoted.sum()
    return _counts(method, batch, clamp_gold(tally / tally.sum(1, keepdims=True), batch.gold))


def _counts(method: Method, batch: VoteBatch, beliefs: Array, votes: Array | None = None) -> Counts:
    weights, n_classes = batch.weights[:, None], batch.n_classes
    hard, weighted = favourites(batch.votes), beliefs * weights
    if not method.keeps_confusion(hard.shape[1], n_classes):
        votes = count(hard, weights, n_classes)[:, :, 0] if votes is None else votes
        return Counts(weighted.sum(axis=0), votes, count_own(hard, weighted))
    joint = count(hard, weighted, n_classes)
    counts = Counts(weighted.sum(axis=0), joint.sum(axis=2) if votes is None else votes, joint)
    if not is_soft(hard):
        return counts
    squares = count(squared(batch.votes), weights, n_classes).sum(axis=(1, 2))
    return replace(counts, soft=count(batch.votes, weighted, n_classes), squares=squares)
