"""What the user states about the sources and classes, applied alike to every method."""

from dataclasses import replace

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from wsal_jax.label_models.ballots import full_table
from wsal_jax.label_models.method import Setup, safe_log
from wsal_jax.label_models.tables import Tables

OVERRIDE = 1e4  # the evidence of a fully trusted vote: finite, so that two of them can conflict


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
