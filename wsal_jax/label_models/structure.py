"""What the pairs of sources show before any fit: copies, who checks whom, and refuted rules."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Scalar, pytree
from wsal_jax.label_models.method import PerSource, Setup, largest, ramp
from wsal_jax.label_models.pairs import Pairs, Square, count_pairs, outer, squared_skills
from wsal_jax.label_models.votes import VoteBatch, add_up, as_list, count, is_soft, squared

MAX_PAIRED = 256
MAX_TEST_ROWS = 10_000  # a dependence too slight to show in this many rows does no harm


@pytree
class Structure:
    """The default model's findings. All degrees run from 0 to 1.

    Attributes:
        paired: The sources whose pairs were counted: all, or the busiest of very many.
        pairs: Their pairs.
        n_rows: The rows that tests of significance assume.
        linked: The degree to which two paired sources count as one.
        unique: 1 / n for each of n exact copies, or of n sources in a declared group.
        identified: 0 with up to two distinct sources and 1 from three, which can check each other.
        company: The mean number of other sources' votes beside each source's vote.
        checked: The degree to which multipolar sources check a source's votes.
        refuted: The degree to which the other sources contradict a source and none supports it.
        sharpness: The mean squared norm of a source's votes: 1 if hard, less for sets.
        independence: The degree of belief that sources are independent given the class.
        dependence: The degree to which their agreement departs from that.
        is_pilot: Whether this is the stage that fits independent sources, to measure both.
    """

    paired: Int[Array, " paired"]
    pairs: Pairs
    n_rows: Float[Array, ""]
    linked: Square
    unique: PerSource
    identified: Float[Array, ""]
    company: PerSource
    checked: PerSource
    refuted: PerSource
    sharpness: PerSource
    independence: Float[Array, ""]
    dependence: Float[Array, ""]
    is_pilot: Bool[Array, ""]

    def spread(self, values: Float[Array, " paired"]) -> PerSource:
        """The values of the paired sources, with 0 for the others."""
        return jnp.zeros_like(self.unique).at[self.paired].set(values)


def estimate_structure(
    batch: VoteBatch, setup: Setup, copy_agreement: Scalar, has_pilot: bool
) -> Setup:
    """`setup` with copies discounted and constant sources muted, and a `Structure` as findings."""
    batch = jax.lax.stop_gradient(batch)
    totals = _sum_by_source(batch, batch.weights[:, None])[:, 0]
    stated = jnp.where(setup.constant, 0, setup.share)
    paired = _worth_pairing(batch, totals)
    is_live = (stated * totals > 0)[paired]
    pairs = count_pairs(batch, paired).among(is_live)
    n_rows = jnp.minimum(batch.weights.sum(), MAX_TEST_ROWS)

    declared = setup.group[paired][:, None] == setup.group[paired][None]
    exact, near = _find_copies(pairs, n_rows, is_live, copy_agreement)
    linked, once = jnp.maximum(exact | declared, near), 1 / exact.sum(axis=1).astype(near.dtype)
    unique = stated.at[paired].min(once)
    merged = stated.at[paired].min(once / (linked @ once))
    # Fewer than three distinct sources cannot show who is right, so there the raw count decides.
    identified = ramp(merged @ (totals > 0), 2, 3)
    share = identified * merged + (1 - identified) * stated
    is_copy = declared | (linked * identified > 0.5)
    group = setup.group.at[paired].min(paired[is_copy.argmax(axis=1)])
    setup = replace(setup, share=share, group=group)

    linked = jnp.maximum(declared, linked * identified)
    company, checked = _checks(batch, setup, totals, paired, pairs.beside, linked)
    checked *= identified * ramp(share @ totals, 50, 300)  # a few dozen votes check nothing
    refuted = jnp.zeros_like(share).at[paired].set(_refuted(pairs, n_rows, share[paired], linked))
    sharpness = jnp.ones_like(share)
    if is_soft(batch.votes):
        squares = replace(batch, votes=squared(batch.votes))
        sharpness = (_sum_by_source(squares, batch.weights[:, None])[:, 0] + 1e-9) / (totals + 1e-9)
    zero = jnp.zeros_like(n_rows)
    per_source = company, checked, refuted, sharpness
    degrees = zero + has_pilot, zero, jnp.asarray(has_pilot)
    found = Structure(paired, pairs, n_rows, linked, unique, identified, *per_source, *degrees)
    return replace(setup, findings=found)


def _find_copies(
    pairs: Pairs, n_rows: Array, is_live: Array, copy_agreement: Scalar
) -> tuple[Bool[Array, "paired paired"], Square]:
    """The exact copies, and the degree to which two sources are near copies.

    Two excellent sources also agree closely. But independent sources correlate by the product of
    their skills, which third sources reveal, so a near copy must exceed that product too.
    """
    kappa, correlation = pairs.kappa, pairs.correlation
    exact = (kappa > 1 - 1e-5) & outer(is_live) | jnp.eye(len(kappa), dtype=bool)
    unlike = jnp.where(exact, 0, 1 - ramp(kappa, 0.4, 0.6))
    once = 1 / exact.sum(axis=1).astype(kappa.dtype)
    above, below = squared_skills(correlation, unlike, once)
    # A skill that no triplet reveals is taken for perfect, which clears the source.
    noise = 9 / (n_rows + 1)
    skill = jnp.sqrt(jnp.clip((above + noise) / (below + noise), 1e-9, 0.98))
    shared = (correlation - outer(skill)) / outer(jnp.sqrt(1 - skill**2))
    shared -= 3 / jnp.sqrt(pairs.both * n_rows + 1)
    return exact, ramp(kappa - copy_agreement, -0.05, 0.05) * ramp(shared, 0.3, 0.5)


def _checks(
    batch: VoteBatch, setup: Setup, totals: Array, paired: Array, beside: Square, linked: Square
) -> tuple[PerSource, PerSource]:
    """`Structure.company` and `Structure.checked`.

    It takes three to tell who is wrong, so a source's most frequent partner is left out. Unipolar
    sources fire together for many reasons besides the class, so they check nobody.
    """
    shares = jnp.stack([setup.share, setup.share * ~setup.unipolar], axis=1)
    voters = add_up(batch.votes, jnp.repeat(shares[:, None], batch.n_classes, axis=1))
    voters = _sum_by_source(batch, voters * batch.weights[:, None]) / (totals[:, None] + 1e-9)
    own = shares.at[paired].set(beside * linked @ shares[paired])
    company, checkers = jnp.maximum(voters - own, 0).T
    partner = jnp.zeros_like(totals).at[paired].set(largest(beside * (1 - linked)))
    return company, ramp((checkers - partner) / jnp.maximum(company - partner, 1), 0.6, 1)


def _refuted(pairs: Pairs, n_rows: Array, share: Array, linked: Square) -> Float[Array, " paired"]:
    """1 where three sources contradict a source, and few support it.

    Each must conflict with it significantly more than by chance. Those whose votes correlate
    negatively with its own must also exceed twice those that correlate positively, by three.
    """
    z = pairs.correlation * jnp.sqrt(n_rows) * (1 - linked)
    against, behind = ramp(-z, 2, 4), ramp(z, 2, 4)
    by_chance = outer(pairs.coverage) - pairs.votes @ pairs.votes.T
    conflicts = (pairs.both - pairs.agree - by_chance) * n_rows > 0.5
    return ramp(jnp.minimum(against * conflicts @ share, (against - 2 * behind) @ share), 2, 3)


def _sum_by_source(batch: VoteBatch, values: Float[Array, "rows n"]) -> Float[Array, "sources n"]:
    return count(batch.votes, values, batch.n_classes).sum(axis=1)


def _worth_pairing(batch: VoteBatch, totals: PerSource) -> Int[Array, " paired"]:
    """All sources or, of very many, the busiest; one with an exact copy counts many times over."""
    if len(totals) <= MAX_PAIRED:
        return jnp.arange(len(totals), dtype=jnp.int32)
    listed = as_list(batch.votes)
    cell = (listed.rows * batch.n_classes + listed.labels).astype(jnp.uint32) * 0x2C1B3C6D
    marks = (cell ^ (cell >> 15)) * (listed.mass * 0xFFFF).astype(jnp.uint32)
    hashes = jnp.zeros(len(totals), jnp.uint32).at[listed.sources].add(marks)
    ranked = jnp.sort(hashes)
    has_copy = jnp.searchsorted(ranked, hashes, "right") - jnp.searchsorted(ranked, hashes) > 1
    priority = jnp.where(has_copy, totals * totals, totals)
    return jnp.sort(jax.lax.top_k(priority, MAX_PAIRED)[1])
