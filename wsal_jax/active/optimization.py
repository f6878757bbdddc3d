"""Strategies that score each row by the model's own mean and deviation there.

A pick lowers the deviations as its answer will, whatever that turns out to be, and leaves the means
as they are. Pending rows count as earlier picks. With `c` the posterior covariance, a pick `p`
subtracts `u(x) u(x')` from `c(x, x')`, where `u(x) = c(x, p) / sqrt(c(p, p) + noise^2)`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int, PRNGKeyArray

from wsal_jax._core import Scalar, pytree, static
from wsal_jax.active.design import Position, leaders
from wsal_jax.blr.summary import Targets
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.regression_design import RegressionDesign

CANDIDATES = 4096
MAX_UPDATE_ENTRIES = 1 << 27

_TAKEN = ("known", "available", "fresh")


@pytree
class Conditioned:
    """Each row's variance after `count` picks, and the vector `u` of each of those."""

    variance: Targets
    updates: Float[Array, "room rows *outputs"]
    count: Int[Array, ""]

    @staticmethod
    def on_pending(design: RegressionDesign, pending: Int[Array, " pending"]) -> "Conditioned":
        """The state given the rows at these places, of which -1 is none."""
        room = min(len(design.known) - design.n_answers, MAX_UPDATE_ENTRIES // design.std.size)
        updates = jnp.zeros((max(room, 1), *design.std.shape), design.std.dtype)
        state = Conditioned(design.std**2, updates, jnp.int32(0))
        if len(pending) == 0:
            return state
        places = pending[jnp.nonzero(pending >= 0, size=len(pending))[0]]
        return jax.lax.fori_loop(
            0, jnp.sum(pending >= 0), lambda at, old: old.after(design, places[at]), state
        )

    @property
    def std(self) -> Targets:
        return jnp.sqrt(self.variance)

    def after(self, design: RegressionDesign, place: Position) -> "Conditioned":
        """The state once this row is picked. With no room left, picks lower no more variances."""
        removed = jnp.einsum("k...,kr...->r...", self.updates[:, place], self.updates)
        update = (design.covariance(place) - removed) * (self.count < len(self.updates))
        update /= jnp.sqrt(self.variance[place] + design.noise**2)[None]
        update = jnp.clip(update, -self.std, self.std)  # which only rounding errors exceed
        updates = self.updates.at[self.count].set(update, mode="drop")
        return Conditioned(jnp.maximum(self.variance - update**2, 0), updates, self.count + 1)


@pytree
class ByScore:
    """Your own `score(mean, std)` of each row, where `std` is that of the function, not of a label.

    It is called with every row of the pool, in order. With costs, the score is taken as a gain
    above 0, and divided by them.
    """

    score: Callable[[Targets, Targets], PerRow] = static()

    def start(self, key: PRNGKeyArray, design: RegressionDesign) -> Conditioned:
        return Conditioned.on_pending(design, design.known[: design.n_pending])

    def scores(self, state: Conditioned, design: RegressionDesign) -> PerRow:
        scores = self.score(design.means, state.std)
        if design.cost is not None:  # a cost must also make a negative score worse
            scores = jnp.where(scores > 0, scores / design.cost, scores * design.cost)
        return design.if_fresh(scores)

    def condition(
        self, state: Conditioned, design: RegressionDesign, position: Position
    ) -> Conditioned:
        return state.after(design, position)


@pytree
class Search:
    """The state of a search for the best row.

    Attributes:
        places: The candidates: the rows that scored best before any pick, and the pending ones.
        listed: Their design.
        conditioned: Their variances.
        best: The best mean among the known rows, with the goal's sign.
        gaps: How far each row's score fell short of the highest, before any pick.
    """

    places: Int[Array, " listed"]
    listed: RegressionDesign
    conditioned: Conditioned
    best: Float[Array, ""]
    gaps: PerRow


class Seeking(ABC):
    """A strategy for the model's goal, or with none for the largest label.

    It uses the model on ranks where the design has one. Every row is scored once, and a batch
    comes from the 4096 best.
    """

    accepts_padding: ClassVar[bool] = True
    needs_goal: ClassVar[bool] = True

    @abstractmethod
    def log_gain(self, lead: PerRow, std: PerRow) -> PerRow:
        """The log of a row's worth, from its mean's lead on the best, in units of the noise."""

    def start(self, key: PRNGKeyArray, design: RegressionDesign) -> Search:
        if design.means.ndim != 1:
            raise ValueError("a search for the best row needs one output. Combine them into one.")
        if design.ranked is not None:
            design = replace(design.ranked, **{name: getattr(design, name) for name in _TAKEN})
        means, is_known = _signed(design), design.known >= 0
        typical = jnp.average(means, weights=design.weights)
        best = jnp.max(means[design.known], where=is_known, initial=-jnp.inf)
        best = jnp.where(is_known.any(), best, typical)
        first, pending = self._scores(design, design.std, best), design.known[: design.n_pending]
        places, size = jnp.arange(len(means), dtype=jnp.int32), max(CANDIDATES, len(design.known))
        if len(means) > size:
            places = jnp.concatenate([leaders(design.if_fresh(first), design, size), pending])
            places = jnp.where(places >= 0, places, places[0])
            pending = jnp.where(pending >= 0, size + jnp.arange(len(pending)), -1)
        listed = design.take(places, design.weights[places])
        conditioned = Conditioned.on_pending(listed, pending)
        return Search(places, listed, conditioned, best, first.max() - first)

    def scores(self, state: Search, design: RegressionDesign) -> PerRow:
        scores = self._scores(state.listed, state.conditioned.std, state.best)
        return design.if_fresh((scores.min() - state.gaps).at[state.places].set(scores))

    def condition(self, state: Search, design: RegressionDesign, position: Position) -> Search:
        is_it, conditioned = state.places == position, state.conditioned
        conditioned = jax.lax.cond(
            is_it.any(),
            lambda: conditioned.after(state.listed, is_it.argmax()),
            lambda: conditioned,
        )
        best = jnp.max(_signed(state.listed), where=is_it, initial=-jnp.inf).clip(state.best)
        return replace(state, conditioned=conditioned, best=best)

    def _scores(self, design: RegressionDesign, std: PerRow, best: Float[Array, ""]) -> PerRow:
        gains = self.log_gain((_signed(design) - best) / design.noise, std / design.noise)
        return gains if design.cost is None else gains - jnp.log(design.cost).astype(gains.dtype)


@pytree
class UpperConfidenceBound(Seeking):
    """The row with the highest `mean + deviations * std`: the default for a goal.

    In batches this is GP-BUCB (Desautels, Krause and Burdick 2014). The gain that a cost divides
    is the bound's lead on the best known mean, made positive by a softplus as wide as the noise.
    """

    deviations: Scalar = 2.0

    def log_gain(self, lead: PerRow, std: PerRow) -> PerRow:
        bound = lead + self.deviations * std
        return jnp.where(bound > -20, jnp.log(jax.nn.softplus(bound.clip(-20))), bound)


@pytree
class ExpectedImprovement(Seeking):
    """The row with the highest `E max(f - best, 0)`, which is `std * (z cdf(z) + pdf(z))`.

    Here `z = (mean - best) / std`, and `best` is the best posterior mean of a known row. It is
    computed in logs, since it underflows on most rows (Ament et al. 2023).
    """

    def log_gain(self, lead: PerRow, std: PerRow) -> PerRow:
        std = jnp.maximum(std, 1e-6)
        return jnp.log(std) + log_improvement(lead / std)


def log_improvement(z: PerRow) -> PerRow:
    """`log(z cdf(z) + pdf(z))`. In the left tail, by Laplace's continued fraction for the cdf."""
    near, far = jnp.maximum(z, -3), jnp.maximum(-z, 3)
    tail = far
    for term in range(24, 1, -1):
        tail = far + term / tail
    in_tail = norm.logpdf(far) - jnp.log1p(far * tail)
    return jnp.where(z > -3, jnp.log(near * ndtr(near) + norm.pdf(near)), in_tail)


def _signed(design: RegressionDesign) -> PerRow:
    return -design.means if design.goal == "minimize" else design.means
