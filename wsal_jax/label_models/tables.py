"""What every label model comes down to: tables whose entries add up to a row's logits."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import jit, pytree, static
from wsal_jax.label_models.votes import (
    AnyVotes,
    add_up,
    as_list,
    check_votes,
    diagonal,
    float_type,
)

Evidence = Float[Array, "sources classes ..."]

_TIE = 1e-4  # logits that differ by less are equal but for rounding
_PRIOR_VOTES = 1e-9  # in a tally, the prior decides only the rows with no vote


@pytree
class Tables:
    """The logits of a row are `log_prior`, plus all `silence`, plus the `evidence` of its votes.

    Attributes:
        log_prior: The log of each class's share.
        silence: log p(source abstains | class), or any term that differs from it by a constant.
        evidence: What a vote adds in place of silence, by (source, class voted, true class).
            Without the last axis, it adds to the class voted alone.
        base: What a vote adds to every class alike. It matters only to the likelihood.
        is_tally: Probabilities are shares of the summed evidence, as in a majority vote.
    """

    log_prior: Float[Array, " classes"]
    silence: Float[Array, "sources classes"]
    evidence: Float[Array, "sources classes ..."]
    base: Float[Array, " sources"]
    is_tally: bool = static(default=False)

    @staticmethod
    def of(log_prior: Array, evidence: Array, *, is_tally: bool = False) -> "Tables":
        """Tables in which abstaining says nothing."""
        silence = jnp.zeros(evidence.shape[:2], evidence.dtype)
        return Tables(log_prior, silence, evidence, silence[:, 0], is_tally)

    @property
    def bias(self) -> Float[Array, " classes"]:
        """The logits of a row with no vote."""
        return self.log_prior + self.silence.sum(axis=0)

    @property
    def margins(self) -> Float[Array, "sources classes"]:
        """How far a vote lifts the logit of its class above the mean of the others."""
        if self.evidence.ndim == 2:
            return self.evidence
        own = diagonal(self.evidence)
        return own - (self.evidence.sum(axis=2) - own) / (own.shape[1] - 1)


def logits(tables: Tables, votes: AnyVotes) -> Float[Array, "rows classes"]:
    """The log posterior of each row, up to a constant."""
    check_votes(votes, len(tables.log_prior), len(tables.base))
    sums = add_up(votes, tables.evidence)
    if tables.is_tally:
        return jnp.log(sums + _PRIOR_VOTES * jnp.exp(tables.log_prior)[None])
    return sums + tables.bias[None]


def clamp_gold(probabilities: Float[Array, "rows classes"], gold: Array | None) -> Array:
    """`probabilities` with certainty on the rows whose true label is known."""
    if gold is None:
        return probabilities
    is_true = gold[:, None] == jnp.arange(probabilities.shape[1])[None]
    return jnp.where(gold[:, None] >= 0, is_true.astype(probabilities.dtype), probabilities)


@jit
def posterior(
    tables: Tables, votes: AnyVotes, gold: Int[Array, " rows"] | None = None
) -> Float[Array, "rows classes"]:
    """p(class | votes) for each row. Rows with a true label in `gold` are pinned to it."""
    return clamp_gold(jax.nn.softmax(logits(tables, votes)), gold)


@jit
def predict(
    tables: Tables,
    votes: AnyVotes,
    gold: Int[Array, " rows"] | None = None,
    *,
    use_prior: bool | Bool[Array, ""] = False,
) -> Int[Array, " rows"]:
    """Each row's true label or else its most probable class, or -1 if nothing decides it.

    A row is undecided if two classes tie, or if neither votes nor silence move it from the class
    prior. With `use_prior`, the prior alone may decide.
    """
    scores = logits(tables, votes)
    leaders = scores >= scores.max(axis=1, keepdims=True) - _TIE
    has_evidence = jnp.ptp(scores - tables.log_prior[None], axis=1) > _TIE
    is_decided = (leaders.sum(axis=1) == 1) & (has_evidence | use_prior)
    codes = jnp.where(is_decided, leaders.argmax(axis=1), -1)
    return codes if gold is None else jnp.where(gold >= 0, gold, codes)


@jit
def log_joint(tables: Tables, votes: AnyVotes) -> Float[Array, "rows classes"]:
    """log p(votes, class) for each row. It sums to 1 over all hard votes and classes."""
    if tables.is_tally:
        raise ValueError("a majority vote has no likelihood. Fit another method to compare models")
    base = jnp.broadcast_to(tables.base[:, None, None], (*tables.silence.shape, 1))
    return logits(tables, votes) + add_up(votes, base) - _log_normaliser(tables)


def _log_normaliser(tables: Tables) -> Float[Array, ""]:
    """log sum exp(logit + base) over all votes and classes, which factorises by source."""
    if tables.evidence.ndim == 3:
        voted = jax.nn.logsumexp(tables.evidence, axis=1)
    else:
        voted = jnp.logaddexp(tables.evidence, math.log(len(tables.log_prior) - 1))
    outcomes = tables.silence + jax.nn.softplus(voted + tables.base[:, None])
    return jax.nn.logsumexp(tables.log_prior + outcomes.sum(axis=0))


@jit
def log_likelihood(tables: Tables, votes: AnyVotes) -> Float[Array, " rows"]:
    """log p(votes) for each row: `log_joint` with the class summed out."""
    return jax.nn.logsumexp(log_joint(tables, votes), axis=1)


@jit
def contributions(tables: Tables, votes: AnyVotes) -> Float[Array, "rows sources classes"]:
    """What each source's vote or silence adds to `log_prior` to give a row's logits.

    Each is centred over the classes, which changes no probability.
    """
    check_votes(votes, len(tables.log_prior), len(tables.base))
    listed = as_list(votes)
    cells, mass = tables.evidence[listed.sources, listed.labels], listed.mass
    parts = jnp.zeros((*listed.shape, len(tables.log_prior)), cells.dtype)
    if cells.ndim == 1:
        parts = parts.at[listed.rows, listed.sources, listed.labels].add(mass * cells)
    else:
        parts = parts.at[listed.rows, listed.sources].add(mass[:, None] * cells)
    if tables.is_tally:  # the voters for a class share its lift
        lift = logits(tables, votes) - tables.log_prior[None] - jnp.log(_PRIOR_VOTES)
        parts *= (lift / jnp.maximum(parts.sum(axis=1), _PRIOR_VOTES))[:, None]
    parts += tables.silence[None]
    return parts - parts.mean(axis=2, keepdims=True)


@jit(static=("n_classes",))
def majority_vote(
    votes: AnyVotes, n_classes: int, class_prior: Float[Array, " classes"] | None = None
) -> Float[Array, "rows classes"]:
    """Each class's share of a row's votes. A row with no vote gets the prior, by default even."""
    dtype = float_type(votes, class_prior)
    prior = jnp.ones(n_classes, dtype) if class_prior is None else class_prior
    ones = jnp.ones((votes.shape[1], n_classes), dtype)
    return posterior(Tables.of(jnp.log(prior), ones, is_tally=True), votes)
