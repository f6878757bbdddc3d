"""Largest cluster, maximum distance (Holzmüller et al., 2023)."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from wsal_jax._core import pytree, static
from wsal_jax.active.design import SHORTLIST, Position, Shortlist
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.regression_design import RegressionDesign

SAMPLE = 4 * SHORTLIST


@pytree
class Clusters:
    """Each row's squared norm, and its nearest known row: the squared distance and its number."""

    norms: PerRow
    distances: PerRow
    nearest: Int[Array, " rows"]
    count: Int[Array, ""]


@pytree
class LCMD:
    """Rows cluster around the known ones; take the farthest row of the largest cluster.

    A cluster's size is the sum of its squared distances. With no known row, the first pick is the
    farthest from the pool's centre. The gain that a cost divides is the size of the row's cluster,
    times the row's squared distance over that of the cluster's farthest.

    Attributes:
        exact: Whether to score all of a large pool for every pick. Otherwise a batch comes from
            the farthest rows and a random sample, which is weighted to stand for the rest.
    """

    accepts_padding: ClassVar[bool] = True

    exact: bool = static(default=False)

    def start(self, key: PRNGKeyArray, design: RegressionDesign) -> Clusters:
        norms = jnp.sum((design.rows - design.center[None]) ** 2, axis=1)
        return self.rescore(
            Clusters(norms, norms, jnp.zeros(len(norms), jnp.int32), jnp.int32(0)), design
        )

    def rescore(self, state: Clusters, design: RegressionDesign) -> Clusters:
        known = design.known[jnp.argsort(design.known < 0, stable=True)]

        def attract(index: Position, state: Clusters) -> Clusters:
            return self.condition(state, design, known[index])

        return jax.lax.fori_loop(state.count, jnp.sum(known >= 0, dtype=jnp.int32), attract, state)

    def shortlist(self, key: PRNGKeyArray, state: Clusters, design: RegressionDesign) -> Shortlist:
        n_rows, floor = len(design.rows), jnp.full((), -1, design.rows.dtype)
        if self.exact or n_rows <= 2 * SAMPLE:
            return Shortlist(jnp.arange(n_rows, dtype=jnp.int32), design.weights, state, floor)
        farthest = jax.lax.top_k(design.if_fresh(design.per_cost(state.distances)), SHORTLIST)[1]
        n_real = jnp.max(jnp.arange(1, n_rows + 1), where=design.weights > 0, initial=1)
        sample = (jax.random.bits(key, (SAMPLE,), jnp.uint32) % n_real.astype("u4")).astype("i4")
        others = design.weights.at[farthest].set(0) * (n_real / SAMPLE).astype(floor.dtype)
        listed = jnp.concatenate([farthest, sample])
        weights = jnp.concatenate([design.weights[farthest], others[sample]])
        parts = state.norms[listed], state.distances[listed], state.nearest[listed]
        return Shortlist(listed, weights, Clusters(*parts, state.count), floor)

    def scores(self, state: Clusters, design: RegressionDesign) -> PerRow:
        # The tiny term lets a cluster of exact copies outweigh an empty one.
        distances = jnp.where(design.is_wild, 0, state.distances)
        mass = design.weights * distances + jnp.finfo(state.distances.dtype).tiny
        sizes = jax.ops.segment_sum(mass * design.fresh, state.nearest, len(design.known))
        if design.cost is None:
            is_in_largest = state.nearest == sizes.argmax()
            return design.if_fresh(jnp.where(is_in_largest, distances, -jnp.inf))
        farthest = jax.ops.segment_max(distances * design.fresh, state.nearest, len(sizes))
        gains = (sizes / jnp.where(farthest > 0, farthest, 1))[state.nearest] * distances
        return design.if_fresh(design.per_cost(gains))

    def condition(self, state: Clusters, design: RegressionDesign, position: Position) -> Clusters:
        row = design.rows[position] - design.center
        products = design.rows @ row - design.center @ row
        distances = jnp.maximum(state.norms + row @ row - 2 * products, 0)
        is_nearer = (distances < state.distances) | (state.count == 0)
        return Clusters(
            state.norms,
            jnp.where(is_nearer, distances, state.distances),
            jnp.where(is_nearer, state.count, state.nearest),
            state.count + 1,
        )
