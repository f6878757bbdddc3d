"""Which rows are taken while a batch grows, and which rows are copies of those."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

from wsal_jax._core import pytree, static
from wsal_jax.active.design import Position
from wsal_jax.joint.model import Design

_PER_PASS = 8


@pytree
class Ledger:
    """The state of some rows of a design, those at `places`.

    Attributes:
        hashes: A chance collision only puts a row off until later.
        copies: How many known rows each row is equal to.
        known: The known places, and then room for `size` picks.
    """

    places: Int[Array, " rows"]
    hashes: UInt32[Array, " rows"]
    available: Bool[Array, " rows"]
    copies: Int[Array, " rows"]
    known: Int[Array, " known"]
    n_picked: Int[Array, ""]
    size: int = static()

    @staticmethod
    def open(design: Design, size: int, n_counted: int) -> "Ledger":
        """The ledger before any pick, with the copies of the first `n_counted` known rows."""
        known = jnp.pad(design.known.astype(jnp.int32), (0, size), constant_values=-1)
        places = jnp.arange(len(design.weights), dtype=jnp.int32)
        available = _without(design.available & (design.weights > 0), known)
        copies = _count_copies(0 * places, design.hashes, known[: max(n_counted, 1)])
        return Ledger(places, design.hashes, available, copies, known, jnp.int32(0), size)

    @property
    def fewest_copies(self) -> Int[Array, ""]:
        return jnp.where(self.available, self.copies, np.iinfo(np.int32).max).min()

    @property
    def picks(self) -> Int[Array, " size"]:
        return self.known[-self.size :]

    def view[AnyDesign: Design](
        self, design: AnyDesign, most_copies: Int[Array, ""] | None = None
    ) -> AnyDesign:
        """The design as it stands now."""
        fresh = self.copies <= (self.fewest_copies if most_copies is None else most_copies)
        return replace(
            design, known=self.known, available=self.available, fresh=self.available & fresh
        )

    def take(self, places: Int[Array, " taken"]) -> "Ledger":
        """The ledger of these rows alone."""
        names = ("places", "hashes", "available", "copies")
        return replace(self, **{name: getattr(self, name)[places] for name in names})

    def after(self, row: Position, is_valid: Bool[Array, ""]) -> "Ledger":
        """The ledger once its own `row` is picked. A pick that is not valid is noted as -1."""
        place = jnp.where(is_valid, self.places[row], -1)
        return replace(
            self,
            available=self.available & (self.places != place),
            copies=self.copies + (self.hashes == self.hashes[row]),
            known=self.known.at[len(self.known) - self.size + self.n_picked].set(place),
            n_picked=self.n_picked + 1,
        )

    def caught_up(self, part: "Ledger") -> "Ledger":
        """The whole design's ledger after the picks made in `part`, which was taken from it."""
        new = jnp.where(jnp.arange(self.size) >= self.n_picked, part.picks, -1)
        return replace(
            self,
            available=_without(self.available, new),
            copies=_count_copies(self.copies, self.hashes, new),
            known=part.known,
            n_picked=part.n_picked,
        )


def _without(available: Bool[Array, " rows"], places: Int[Array, " some"]) -> Bool[Array, " rows"]:
    return available.at[places].set(False, mode="drop", wrap_negative_indices=False)


def _count_copies(copies: Array, hashes: Array, places: Array) -> Int[Array, " rows"]:
    """`copies` plus each row's number of equals at `places`, several for each pass."""
    count = jnp.sum(places >= 0, dtype=jnp.int32)
    sought = hashes[places[jnp.nonzero(places >= 0, size=len(places))[0]]]

    def add(turn: Position, copies: Array) -> Array:
        at = turn * _PER_PASS + jnp.arange(_PER_PASS)
        for own, counts in zip(sought[at], at < count, strict=True):
            copies += (hashes == own) & counts
        return copies

    return jax.lax.fori_loop(0, -(-count // _PER_PASS), add, copies)
