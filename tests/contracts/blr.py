from dataclasses import replace

import jax
import numpy as np

from tests.contracts import Case
from wsal_jax import blr
from wsal_jax.joint import numeric_prior

from .numeric import sources, values

ROWS = 8


def rows(rng):
    features = rng.normal(size=(ROWS, 2))
    targets = features @ [1.0, -2.0] + rng.normal(size=ROWS)
    return {"features": features, "targets": targets, "weights": rng.uniform(0.5, 2, ROWS)}


def summary(rng, width=2):
    factor = np.triu(rng.normal(size=(width + 1, width + 1))) + 3 * np.eye(width + 1)
    return blr.Summary(np.array(rng.uniform(5, 9)), rng.normal(size=width + 1), factor, width, ())


def given(rng):
    return blr.Prior(rng.normal(size=2), rng.uniform(1, 2, 2), rng.uniform(0.5, 1))


def posterior(rng):
    return blr.solve(summary(rng), given(rng))


def scaling(rng, width=2):
    return blr.Scaling(rng.normal(size=width), rng.uniform(1, 2, width))


def features(rng):
    return {"features": rng.normal(size=(ROWS, 2))}


def inputs(rng):
    return rng.normal(size=(ROWS, 1))


def quadratic(rng):
    return blr.Model(blr.polynomial.Monomials(scaling(rng, 1), 1, 2), posterior(rng))


def moments(rng):
    return blr.Moments(np.array(rng.uniform(5, 9)), rng.normal(size=2), rng.uniform(1, 2, 2))


CASES = [
    Case(blr.summarize, rows, grad="features"),
    Case(blr.merge, lambda rng: {"first": summary(rng), "second": summary(rng)}, grad="first"),
    Case(blr.moments, lambda rng: features(rng) | {"earlier": moments(rng)}, grad="features"),
    Case(blr.standardizer, lambda rng: {"moments": moments(rng)}, grad="moments"),
    Case(blr.solve, lambda rng: {"summary": summary(rng)}, grad="summary"),
    Case(
        blr.fit,
        lambda rng: rows(rng) | {"prior": replace(given(rng), noise=None)},
        grad="prior",
    ),
    Case(blr.update, lambda rng: rows(rng) | {"posterior": posterior(rng)}, grad="targets"),
    Case(blr.predict, lambda rng: features(rng) | {"posterior": posterior(rng)}, grad="features"),
    Case(
        blr.sample,
        lambda rng: {"key": jax.random.key(rng.integers(99)), "fitted": posterior(rng)},
        {"n_samples": 2},
    ),
    Case(blr.polynomial_features, features, {"degree": 2}, grad="features"),
    Case(blr.polynomial_coefficients, lambda rng: {"model": quadratic(rng)}, grad="model"),
    Case(
        blr.adapt,
        lambda rng: rows(rng) | {"scaling": scaling(rng)},
        {"basis": blr.Kernel(steps=2, n_fourier=4)},
        grad="targets",
    ),
    Case(
        blr.expand,
        lambda rng: features(rng) | {"feature_map": blr.bases.Standardized(scaling(rng))},
        grad="feature_map",
    ),
    Case(
        blr.fit_model,
        lambda rng: rows(rng) | {"prior": given(rng), "noise": rng.uniform(1, 2, ROWS)},
        {"robust": blr.Robust(exact_steps=1, max_passes=2)},
        grad="noise",
    ),
    Case(
        blr.linear_coefficients,
        lambda rng: {"model": blr.Model(blr.bases.Standardized(scaling(rng)), posterior(rng))},
        grad="model",
    ),
    Case(blr.fences, features, {"tail": 0.2}, grad="features"),
    Case(
        blr.covariance_between,
        lambda rng: {"model": quadratic(rng), "first": inputs(rng), "second": inputs(rng)},
        grad="first",
    ),
    Case(
        numeric_prior.numeric_targets,
        lambda rng: {"sources": sources(rng), "values": values(rng)},
        grad="sources",
    ),
    Case(
        numeric_prior.beyond_features,
        lambda rng: {
            "targets": 3 * rng.normal(size=ROWS),
            "weights": rng.uniform(0.2, 0.9, ROWS),
            "guesses": rng.normal(size=ROWS),
            "variance": rng.uniform(1, 2),
        },
        grad="guesses",
    ),
]
