"""Strategies for classes: uncertainty sampling, and batches chosen by the Laplace covariance."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from wsal_jax._core import Scalar, pytree, static
from wsal_jax._core.newton import PerClass
from wsal_jax.active.design import Position, Random, Ranking, Shortlist, Strategy, leaders
from wsal_jax.joint.classification_design import ClassificationDesign
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.posterior import curvature, laplace_covariance

Covariance = Float[Array, "rows rows"]

_PICKS_PER_LIST = 128


def margin_uncertainty(probabilities: PerClass) -> PerRow:
    """One minus the gap between the two largest probabilities."""
    best = jnp.argmax(probabilities, axis=1)
    others = jnp.arange(probabilities.shape[1])[None] != best[:, None]
    # Summing the other classes keeps the digits that 1 - max would lose.
    rest = jnp.sum(probabilities, axis=1, where=others)
    return rest + jnp.max(probabilities, axis=1, where=others, initial=0)


@pytree
class Margin(Ranking):
    """The rows whose two likeliest classes are closest, however alike. Ties break at random."""

    accepts_padding: ClassVar[bool] = True

    def start(self, key: PRNGKeyArray, design: ClassificationDesign) -> PerRow:
        return margin_uncertainty(design.adjusted) * (1 + 1e-6 * _gumbel(key, design))


@pytree
class Entropy(Ranking):
    """The rows of the largest predictive entropy, however alike. Ties break at random."""

    accepts_padding: ClassVar[bool] = True

    def start(self, key: PRNGKeyArray, design: ClassificationDesign) -> PerRow:
        return entr(design.adjusted).sum(axis=1) * (1 + 1e-6 * _gumbel(key, design))


@pytree
class _Listed:
    """A shortlist: close calls with the covariance of their logits, and then a uniform sample."""

    covariance: Covariance
    oddities: Float[Array, "2 sampled"]
    n_picked: Int[Array, ""]


@pytree
class CloseCalls:
    """Close calls whose answers also settle many others, and now and then a row that looks safe.

    A shortlist is drawn with probability proportional to a power of `margin_uncertainty`, since in
    a large pool the very closest calls are all alike. From it, each pick most lowers the logits'
    variance, weighted by that uncertainty (Cohn et al., 1996), given the picks before it.

    Close calls never show where the model is sure and wrong. So a growing share of the picks comes
    from a uniform sample. By turns it is the row farthest from all known ones, which finds such a
    place, and the row whose prediction the most similar answer contradicts most, which follows it
    up, as in contrastive active learning (Margatina et al., 2021).

    Attributes:
        power: Of the uncertainty, in the draw of the shortlist.
        exploration: The share of such picks in the long run.
        half_life: After this many answers their share is half of that.
        n_close: The close calls on a shortlist.
        n_uniform: The rows of the uniform sample.
        n_far: Of those, the rows that compete to be farthest. Among more, outliers would win.
    """

    accepts_padding: ClassVar[bool] = True

    power: Scalar = 6.0
    exploration: Scalar = 0.3
    half_life: Scalar = 200.0
    n_close: int = static(default=384)
    n_uniform: int = static(default=128)
    n_far: int = static(default=16)

    def gains(self, probabilities: PerClass, covariance: Covariance, listed: PerRow) -> PerRow:
        """What each row's answer is worth. `listed` is 1 for the rows that count."""
        removed = covariance**2 @ (listed * margin_uncertainty(probabilities))
        return removed / (jnp.diag(covariance) + 1 / curvature(probabilities))

    def start(self, key: PRNGKeyArray, design: ClassificationDesign) -> None:
        return None

    def rescore(self, state: None, design: ClassificationDesign) -> None:
        return None

    def shortlist(self, key: PRNGKeyArray, state: None, design: ClassificationDesign) -> Shortlist:
        noise = _gumbel(key, design)
        screen = self.power * jnp.log(margin_uncertainty(design.adjusted) + 1e-12) + noise
        close = leaders(design.if_fresh(screen), design, self.n_close)
        sampled = leaders(design.if_fresh(-noise), design, self.n_uniform)
        known, weights = design.sampled_known()
        places = jnp.concatenate([close, sampled])
        n_seen, usable = len(known) + len(close), jnp.where(design.available[places], places, -1)
        prior = design.prior_covariance(jnp.concatenate([known, usable]))
        precisions = weights * curvature(design.probabilities[known])
        covariance = laplace_covariance(prior[:n_seen, :n_seen], precisions)
        oddities = _neighbours(design, prior, known, sampled).at[0, self.n_far :].set(0)
        listed = _Listed(covariance, oddities, jnp.int32(0))
        counts = design.weights[places] * design.fresh[places]
        return Shortlist(places, counts, listed, jnp.asarray(-jnp.inf))

    def scores(self, state: _Listed, design: ClassificationDesign) -> PerRow:
        close = slice(len(state.covariance))
        gains = self.gains(design.adjusted[close], state.covariance, design.weights[close])
        before, after = self._n_exploring(jnp.sum(design.known >= 0) + jnp.arange(2))
        explores = after > before
        parts = (
            jnp.where(explores, -1, gains),
            jnp.where(explores, state.oddities[before % 2], -1),
        )
        is_used_up = state.n_picked >= _PICKS_PER_LIST
        return jnp.where(is_used_up, -jnp.inf, design.if_fresh(jnp.concatenate(parts)))

    def condition(
        self, state: _Listed, design: ClassificationDesign, position: Position
    ) -> _Listed:
        shared = state.covariance[position] * (position < len(state.covariance))
        variance = shared[position] + 1 / curvature(design.adjusted)[position]
        covariance = state.covariance - jnp.outer(shared, shared) / variance
        return replace(state, covariance=covariance, n_picked=state.n_picked + 1)

    def _n_exploring(self, n_known: Int[Array, " n"]) -> Int[Array, " n"]:
        """How many picks so far explore: the integral of `exploration * n / (n + half_life)`."""
        counts = n_known.astype(jnp.float32)
        due = self.exploration * (counts - self.half_life * jnp.log1p(counts / self.half_life))
        return due.astype(jnp.int32)


@pytree
class Information(CloseCalls):
    """As `CloseCalls`, by what an answer tells about the weights: `log(1 + w var) / 2`.

    Here `w` is the row's Fisher information (MacKay, 1992).
    """

    def gains(self, probabilities: PerClass, covariance: Covariance, listed: PerRow) -> PerRow:
        return jnp.log1p(curvature(probabilities) * jnp.diag(covariance)) / 2


STRATEGIES: dict[str, Strategy] = {
    "variance_reduction": CloseCalls(),
    "information": Information(),
    "margin": Margin(),
    "entropy": Entropy(),
    "random": Random(),
}


def _gumbel(key: PRNGKeyArray, design: ClassificationDesign) -> PerRow:
    return jax.random.gumbel(key, design.weights.shape, jnp.float32)


def _neighbours(
    design: ClassificationDesign, prior: Covariance, known: Array, sampled: Array
) -> Float[Array, "2 sampled"]:
    """For each sampled row, its squared distance from the known rows, and a surprise.

    That is `-log p` of the answer of the row that correlates most with it. `prior` is the
    covariance of the known rows, the close calls, and then the sampled rows.
    """
    variances, shared = jnp.diag(prior), prior[-len(sampled) :, : len(known)]
    own, theirs = variances[-len(sampled) :], variances[None, : len(known)]
    distances = own + jnp.min(theirs - 2 * shared, axis=1, where=known[None] >= 0, initial=1e30)
    labels = jnp.where(known >= 0, design.labels[known], -1)
    similarity = jnp.where(labels[None] >= 0, shared * jax.lax.rsqrt(theirs), -jnp.inf)
    nearest = labels[jnp.argmax(similarity, axis=1)]
    return jnp.stack([distances, -jnp.log(design.probabilities[sampled, nearest] + 1e-12)])
