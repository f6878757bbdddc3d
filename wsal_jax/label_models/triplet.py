"""The triplet method: one-coin accuracies in closed form, from the agreement of pairs."""

import dataclasses

import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, pytree
from wsal_jax.label_models.classic import coverage_of, one_coin
from wsal_jax.label_models.method import Counts, Method, Setup
from wsal_jax.label_models.pairs import count_pairs, squared_skills
from wsal_jax.label_models.tables import Tables
from wsal_jax.label_models.votes import VoteBatch

MAX_SOURCES = 4096


@pytree
class Triplet(Method):
    """Accuracies from all triplets of sources at once. Only the class prior is iterated.

    With skill s = (accuracy - chance) / (1 - chance), independent sources agree beyond chance at
    the rate r[i, j] = s[i] s[j], so s[i]^2 r[j, l] = r[i, j] r[i, l]. These equations are solved by
    least squares, each weighted by how much its three pairs overlap.

    Attributes:
        default_skill: The skill of a source that stands in no triplet.
        most_skill: The bound on any skill.
    """

    default_skill: Scalar = 0.5
    most_skill: Scalar = 0.99

    def prepare(self, batch: VoteBatch, setup: Setup) -> Setup:
        n_sources = len(setup.share)
        if n_sources > MAX_SOURCES:
            raise ValueError(
                f"the triplet method takes at most {MAX_SOURCES:,} sources, not {n_sources:,}. "
                "Use the default method, or one coin."
            )
        pairs = count_pairs(batch, jnp.arange(n_sources))
        chance = 1 / pairs.votes.shape[1]
        overlap = jnp.where(setup.group[:, None] == setup.group[None], 0, pairs.both)
        rate = (pairs.agree / jnp.maximum(pairs.both, 1e-12) - chance) / (1 - chance)
        above, below = squared_skills(rate, overlap, jnp.ones_like(setup.share))
        square = jnp.clip(above / jnp.where(below > 0, below, 1), 1e-8, self.most_skill**2)
        sign = _signs(overlap * rate)
        skill = jnp.where(below > 0, sign * jnp.sqrt(square), self.default_skill)
        return dataclasses.replace(setup, findings=skill + (1 - skill) / batch.n_classes)

    def update(self, counts: Counts, setup: Setup) -> Tables:
        return one_coin(coverage_of(counts), self.accuracy(counts, setup), counts.class_shares)

    def accuracy(self, counts: Counts, setup: Setup) -> Float[Array, " sources"]:
        return jnp.maximum(setup.findings, 0.01 / len(counts.classes))


def _signs(signal: Float[Array, "sources sources"]) -> Float[Array, " sources"]:
    """Which sources side with the majority: the signs of the leading eigenvector."""
    leaning = jnp.ones_like(signal[0])
    for _ in range(8):
        pull = signal @ leaning
        leaning = leaning / 2 + pull / jnp.maximum(jnp.abs(pull).max(), 1e-12)
    signs = jnp.where(leaning < 0, -1, 1)
    return jnp.where(signs.sum() < 0, -signs, signs).astype(signal.dtype)
