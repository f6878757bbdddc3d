"""Which rows are taken while a batch grows, and which rows are copies of those."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

from wsal_jax._core import pytree, row_sums, static
from wsal_jax.active.design import Design, Position

NEVER = np.iinfo(np.int32).max
_PER_PASS = 8


@pytree
class Ledger:
    """The state of some rows of the pool, at `positions`.

    Attributes:
        prints: A hash of each row. A chance collision only puts a row off until later.
        copies: How many known rows each row is equal to.
        known: The known positions, and then room for `size` picks.
        period: After this many picks, copies are forgotten.
    """

    positions: Int[Array, " rows"]
    prints: UInt32[Array, " rows"]
    available: Bool[Array, " rows"]
    copies: Int[Array, " rows"]
    known: Int[Array, " known"]
    n_picked: Int[Array, ""]
    period: Int[Array, ""]
    size: int = static()

    @staticmethod
    def open(pool: Array, design: Design, size: int, n_counted: int | Array) -> "Ledger":
        """The ledger before any pick, with the copies of the first `n_counted` known rows."""
        prints, known = _fingerprints(pool), design.known
        last = jnp.max(jnp.arange(len(known)), where=known >= 0, initial=-1)
        positions = jnp.arange(len(pool), dtype=jnp.int32)
        copies = _count_copies(0 * positions, prints, known, 0, jnp.minimum(n_counted, last + 1))
        counts = jnp.int32(0), jnp.int32(NEVER)
        return Ledger(positions, prints, design.available, copies, known, *counts, size)

    @property
    def fewest_copies(self) -> Int[Array, ""]:
        return jnp.where(self.available, self.copies, NEVER).min()

    @property
    def is_between_batches(self) -> Bool[Array, ""]:
        return self.n_picked % self.period == 0

    def view(self, design: Design) -> Design:
        """The design as it stands now."""
        fresh = self.available & (self.copies == self.fewest_copies)
        return replace(design, known=self.known, available=self.available, fresh=fresh)

    def take(self, places: Int[Array, " taken"]) -> "Ledger":
        """The ledger of these rows alone."""
        names = ("positions", "prints", "available", "copies")
        return replace(self, **{name: getattr(self, name)[places] for name in names})

    def after(self, position: Position, fingerprint: UInt32[Array, ""]) -> "Ledger":
        """The ledger once the pool's row at `position` is picked."""
        is_last = (self.n_picked + 1) % self.period == 0
        return replace(
            self,
            available=self.available & (self.positions != position),
            copies=jnp.where(is_last, 0, self.copies + (self.prints == fingerprint)),
            known=self.known.at[len(self.known) - self.size + self.n_picked].set(position),
            n_picked=self.n_picked + 1,
        )

    def caught_up(self, part: "Ledger") -> "Ledger":
        """The whole pool's ledger after the picks made in `part`, which was taken from it."""
        batch_start, room = part.n_picked // self.period * self.period, len(self.known) - self.size
        copies = jnp.where(batch_start > self.n_picked, 0, self.copies)
        first = room + jnp.maximum(batch_start, self.n_picked)
        available = self.available.at[part.known[room:]]
        return replace(
            self,
            available=available.set(False, mode="drop", wrap_negative_indices=False),
            copies=_count_copies(copies, self.prints, part.known, first, room + part.n_picked),
            known=part.known,
            n_picked=part.n_picked,
        )


def _count_copies(
    copies: Array, prints: Array, known: Array, start: int | Array, stop: Array
) -> Int[Array, " rows"]:
    """`copies` plus each row's number of equals in `known[start:stop]`, several for each pass."""

    def count(turn: Position, copies: Array) -> Array:
        places = start + turn * _PER_PASS + jnp.arange(_PER_PASS)
        is_counted, sought = (places < stop) & (known[places] >= 0), prints[known[places]]
        for fingerprint, counts in zip(sought, is_counted, strict=True):
            copies += (prints == fingerprint) & counts
        return copies

    return jax.lax.fori_loop(0, -((start - stop) // _PER_PASS), count, copies)


def _fingerprints(pool: Array) -> UInt32[Array, " rows"]:
    bits = jax.lax.bitcast_convert_type(pool.astype(jnp.result_type(pool, jnp.float32)), jnp.uint32)
    bits = bits.reshape(len(pool), -1)
    odd = np.random.default_rng(0).integers(2**32, size=(1, bits.shape[1]), dtype=np.uint32) | 1
    mixed = (bits ^ (bits >> 16)) * odd
    return jnp.bitwise_xor(*row_sums(mixed, mixed >> 15))
