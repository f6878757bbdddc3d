"""What the user states about the sources and classes, applied alike to every method."""

from dataclasses import replace

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import pytree
from wsal_jax.label_models.method import Setup, safe_log
from wsal_jax.label_models.tables import Tables
from wsal_jax.label_models.votes import VoteBatch, count, full_table

OVERRIDE = 1e4  # the evidence of a fully trusted vote: finite, so that two of them can conflict


@pytree
class Stated:
    """The arguments of `fit` of the same names."""

    class_prior: Float[Array, " classes"] | None = None
    trust: Float[Array, " sources"] | None = None
    groups: Int[Array, " sources"] | None = None
    abstaining: Bool[Array, " sources"] | None = None


def make_setup(batch: VoteBatch, stated: Stated) -> Setup:
    """What every fit holds fixed, before the method has looked at the rows."""
    n_sources = batch.votes.shape[1]
    for name, array in vars(stated).items():
        size = batch.n_classes if name == "class_prior" else n_sources
        if array is not None and array.shape != (size,):
            raise ValueError(f"{name} needs shape ({size},); got {array.shape}")
    group, share = grouping(stated.groups, n_sources, batch.weights.dtype)
    share = share if stated.trust is None else jnp.where(stated.trust == 0, 0, share)
    return Setup(stated.class_prior, stated.trust, group, share, *_kinds(batch, stated.abstaining))


def _kinds(batch: VoteBatch, abstaining: Array | None) -> tuple[Array, Array]:
    """`Setup.constant` and `Setup.unipolar`."""
    votes = count(batch.votes, batch.weights[:, None], batch.n_classes)[:, :, 0]
    n_voted, n_rows = (votes > 0).sum(axis=1), batch.weights.sum()
    if abstaining is None:
        constant = (n_voted == 1) & (votes.sum(axis=1) > n_rows * (1 - 1e-5))
        others = (n_voted > 0) & ~constant
    else:
        # A worker with a few answers may give only one class by chance.
        shares = jnp.minimum((votes.sum(axis=0) + 1) / (votes.sum() + 2), 0.9)
        constant = (n_voted == 1) & ~abstaining & (votes @ jnp.log(shares) < jnp.log(0.01))
        others = (n_voted > 1) | (n_voted == 1) & abstaining
    # If nothing else votes, these are all there is to go by: rules, listed by where they fire.
    constant &= others.any()
    return constant, (n_voted == 1) & ~constant


def constrain(tables: Tables, setup: Setup) -> Tables:
    """Discount copies, and put what the user stated in the place of what was learned."""
    share = setup.share[:, None]
    silence, base = tables.silence * share, tables.base * setup.share
    evidence = tables.evidence * (share if tables.evidence.ndim == 2 else share[:, None])
    log_prior = tables.log_prior if setup.class_prior is None else safe_log(setup.class_prior)
    return apply_trust(Tables(log_prior, silence, evidence, base, tables.is_tally), setup)


def apply_trust(tables: Tables, setup: Setup) -> Tables:
    """Give the trusted sources their stated weights."""
    if setup.trust is None:
        return tables
    is_trusted, n_classes = setup.is_trusted[:, None], len(tables.log_prior)
    trust = jnp.where(is_trusted, setup.trust[:, None], 0)
    odds = trust / jnp.where(trust < 1, 1 - trust, 1)
    weight = jnp.where(trust < 1, jnp.log1p(n_classes * odds), OVERRIDE)
    weight = jnp.broadcast_to(weight, tables.silence.shape).astype(tables.evidence.dtype)
    if tables.evidence.ndim == 2:
        evidence = jnp.where(is_trusted, weight, tables.evidence)
    else:
        evidence = jnp.where(is_trusted[:, None], full_table(weight), tables.evidence)
    silence = jnp.where(is_trusted, 0, tables.silence)
    return replace(tables, silence=silence, evidence=evidence)


def grouping(groups: Array | None, n_sources: int, dtype: DTypeLike) -> tuple[Array, Array]:
    """The first source of each one's group, and its share of the group's say."""
    if groups is None:
        return jnp.arange(n_sources, dtype=jnp.int32), jnp.ones(n_sources, dtype)
    order = jnp.argsort(groups, stable=True).astype(jnp.int32)
    start, end = (jnp.searchsorted(groups[order], groups, side) for side in ("left", "right"))
    return order[start], 1 / (end - start).astype(dtype)
