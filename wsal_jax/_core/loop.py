"""The one loop that drives every iterative fit, and the status it reports."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core.records import pytree
from wsal_jax._core.tracing import Scalar


@pytree
class Status:
    """How a fit ended. Neither flag set means that it ran out of steps."""

    converged: Bool[Array, ""]
    diverged: Bool[Array, ""]
    steps: Int[Array, ""]

    @staticmethod
    def start() -> "Status":
        """The status of a fit that has taken no step."""
        return Status(jnp.array(False), jnp.array(False), jnp.array(0, jnp.int32))

    @property
    def finished(self) -> Bool[Array, "..."]:
        return self.converged | self.diverged


type Carry[State] = tuple[State, Status]


def iterate[State](
    step: Callable[[State], tuple[State, Float[Array, ""]]],
    state: State,
    *,
    max_steps: int | Int[Array, ""],
    tol: Scalar,
    differentiable: bool = False,
) -> tuple[State, Status]:
    """Repeat `state, change = step(state)` until `change <= tol`.

    A change that is not finite ends the fit as diverged. A while-loop has no reverse derivative,
    so `differentiable=True` gets the same result from a scan; `max_steps` must then be static.
    """

    def advance(carry: Carry[State]) -> Carry[State]:
        state, change = step(carry[0])
        finite = jnp.isfinite(change)
        return state, Status(finite & (change <= tol), ~finite, carry[1].steps + 1)

    def running(carry: Carry[State]) -> Bool[Array, ""]:
        return ~carry[1].finished & (carry[1].steps < max_steps)

    def advance_if_running(carry: Carry[State], _: None) -> tuple[Carry[State], None]:
        return jax.lax.cond(running(carry), advance, lambda same: same, carry), None

    start = (state, Status.start())
    if differentiable:
        return jax.lax.scan(advance_if_running, start, length=int(max_steps))[0]
    return jax.lax.while_loop(running, advance, start)
