"""Training targets from a label model's probabilities, and the temperature of a fit to them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import Scalar, pytree
from wsal_jax._core.compat import materialize
from wsal_jax._core.newton import PerClass
from wsal_jax.joint.model import PerRow

MAX_SOURCES = 32
"""The classifier looks at the votes of this many sources, the busiest, beside the soft labels."""
_INVERSE_TEMPERATURES = (0.02, 10.0, 40)


@pytree
class WeakLabels:
    """A label model's verdict on a pool. Pass it as `votes` to use a label model of your own.

    Attributes:
        probabilities: Each row's soft label.
        class_prior: The soft label of a row about which nothing is known.
        votes: Class codes, with -1 to abstain.
        derived_share: The share of rows whose votes were computed from the features themselves, as
            those of class descriptions are. None if there is no such row.
    """

    probabilities: PerClass
    class_prior: Float[Array, " classes"]
    votes: Int[Array, "rows sources"]
    derived_share: Scalar | None = None


@pytree
class WeakTargets:
    """What the votes teach.

    Attributes:
        excess: The part of each soft label that the votes account for, the rest being the class
            prior. A row whose votes say nothing has none.
        likelihoods: p(votes | class) for each row, up to a factor a row.
        class_prior: The soft label of a row about which nothing is known.
        unipolar_share: The share of votes that come from sources that only ever vote one class.
        intercepts: What to add to the logits of a classifier that saw balanced classes. How
            often unipolar rules vote a class says more about how many were written than about the
            class, so their class prior is not believed.
        votes: The votes of the busiest sources.
        weights: The row weights.
        held_out: The rows set aside to judge a classifier trained on the others.
        derived_share: That of the `WeakLabels`.
    """

    excess: PerClass
    likelihoods: PerClass
    class_prior: Float[Array, " classes"]
    unipolar_share: Float[Array, ""]
    intercepts: Float[Array, " classes"]
    votes: Int[Array, "rows sources"]
    weights: PerRow
    held_out: Bool[Array, " rows"]
    derived_share: Scalar | None

    def take(self, rows: Int[Array, " taken"]) -> "WeakTargets":
        """The targets of some of the rows."""
        by_row = ("excess", "likelihoods", "votes", "weights", "held_out")
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    @property
    def is_voted(self) -> Bool[Array, " classes"]:
        """The classes that the votes say something about."""
        return self.weights @ self.excess > 0

    @property
    def vote_logits(self) -> PerClass:
        """Centred log likelihoods, allowing that one row in a hundred has meaningless votes."""
        logs = jnp.log(self.likelihoods + 0.01 * self.likelihoods.max(axis=1, keepdims=True))
        return logs - logs.mean(axis=1, keepdims=True)


def make_targets(
    key: PRNGKeyArray, weak: WeakLabels, weights: PerRow, held_out_share: Scalar
) -> WeakTargets:
    """Split each soft label `q` into `m * class_prior + excess`, with `m` as large as it can be.

    Where all votes are for one class, silence is the only sign of the others, whatever the label
    model makes of it. The mean soft label then takes the place of the class prior.
    """
    soft_labels = weak.probabilities.astype(weights.dtype)
    votes = _busiest(weak.votes, weights)
    cast = (votes >= 0) & (weights[:, None] > 0)
    highest = jnp.max(votes, axis=0, where=cast, initial=0)
    lowest = jnp.min(votes, axis=0, where=cast, initial=soft_labels.shape[1])
    counts = weights @ cast
    unipolar_share = counts @ (lowest == highest) / (counts.sum() + 1e-9)
    mean = weights @ soft_labels / weights.sum()
    class_prior = jnp.where(
        lowest.min() == highest.max(), mean, weak.class_prior.astype(mean.dtype)
    )
    likelihoods = (soft_labels + 1e-9) / (class_prior[None] + 1e-9)
    excess = _above_least(likelihoods) * class_prior[None]
    # Rounding leaves crumbs on silent rows, which balancing would blow up.
    excess = jnp.where(excess > 1e-4, excess, 0)
    logs = (1 - unipolar_share) * jnp.log(class_prior + 1e-9)
    held_out = jax.random.uniform(key, weights.shape, jnp.float32) < held_out_share
    parts = unipolar_share, logs - logs.mean(), votes, weights, held_out
    return WeakTargets(excess, likelihoods, class_prior, *parts, weak.derived_share)


def balanced_targets(targets: WeakTargets, logits: PerClass | None = None) -> PerClass:
    """Each row's training weight on each class, with the same total for every class.

    Given a classifier's `logits`, what unipolar sources leave open gets its pseudo-labels. This
    self-training carries their rules to the rows on which they are silent.
    """
    excess = targets.excess
    if logits is not None:
        guesses = _above_least(jax.nn.softmax(2 * logits)) * targets.is_voted[None]
        excess += targets.unipolar_share * (1 - excess.sum(axis=1, keepdims=True)) * guesses
    weighted = targets.weights[:, None] * excess
    balanced = weighted / (weighted.sum(axis=0, keepdims=True) + 1)
    return balanced * weighted.sum() / jnp.maximum(balanced.sum(), 1e-9)


def inverse_temperature(targets: WeakTargets, logits: PerClass) -> Float[Array, ""]:
    """Temperature scaling (Guo et al., 2017): the posterior mean of a factor on `logits`.

    It is judged on the held-out rows, and is near 0 if the logits predict no vote. Multipolar
    sources are taken to err at random, so a classifier may be surer than they are: it is scored by
    the likelihood of their votes. Unipolar rules err in ways that the features show, and a
    classifier that copies them should be no surer than its targets.
    """
    masses = balanced_targets(targets) * targets.held_out[:, None]
    judges, lags = targets.weights * targets.held_out, logits - logits.max(axis=1, keepdims=True)
    totals, fit = masses.sum(axis=1), jnp.vdot(masses, lags)
    # With rows along the last axis, one vectorised exponential serves all three sums over classes.
    lags, likelihoods = materialize((lags.T, targets.likelihoods.T))
    prior_odds = jnp.exp(targets.intercepts)

    def loss(factor: Array) -> Array:
        odds = jnp.exp(factor * lags)
        of_votes = -judges @ jnp.log(prior_odds @ (odds * likelihoods) / (prior_odds @ odds))
        of_targets = totals @ jnp.log(jnp.ones_like(prior_odds) @ odds) - factor * fit
        return targets.unipolar_share * of_targets + (1 - targets.unipolar_share) * of_votes

    factors = np.geomspace(*_INVERSE_TEMPERATURES, dtype=logits.dtype)
    return jax.nn.softmax(-jax.lax.map(loss, factors)) @ factors


def rare_class_logits(
    targets: WeakTargets, logits: PerClass, overruling: Scalar
) -> Float[Array, " classes"]:
    """What to add to `logits` that give a class far more of the voted rows than the rules do.

    Balancing has then overruled the rules, and the class gets back the log of its votes over the
    other classes' mean. Half of that is added where the ratio of rows is `overruling`.
    """
    voted = targets.weights @ targets.excess
    is_predicted = logits == logits.max(axis=1, keepdims=True)
    predicted = (targets.weights * targets.excess.sum(axis=1)) @ is_predicted
    # Twenty imaginary rows keep a handful of real ones from counting as evidence.
    belief = jax.nn.sigmoid(8 * jnp.log((predicted + 20) / (voted + 20) / overruling))
    others = (voted.sum() - voted) / (len(voted) - 1)
    return targets.unipolar_share * belief * jnp.log(jnp.minimum((voted + 1) / (others + 1), 1))


def _busiest(votes: Int[Array, "rows sources"], weights: PerRow) -> Array:
    counts = (weights @ (votes >= 0)).astype(jnp.float32)
    return votes[:, jax.lax.top_k(counts, min(MAX_SOURCES, len(counts)))[1]]


def _above_least(values: PerClass) -> PerClass:
    return values - values.min(axis=1, keepdims=True)
