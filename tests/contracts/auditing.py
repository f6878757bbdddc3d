import jax
import numpy as np

from tests.contracts import Case
from wsal_jax import auditing, joint
from wsal_jax.active import stopping

ROWS, SAMPLE = 60, 20


def pool(rng):
    return {
        "probabilities": rng.dirichlet(np.ones(2), ROWS),
        "predictions": rng.integers(2, size=ROWS),
        "strata": 1 + np.arange(ROWS) % 2,
        "answers": np.where(np.arange(ROWS) < 55, -1, rng.integers(2, size=ROWS)),
    }


def audited(rng):
    rows = pool(rng)
    parts = (rows[name][:SAMPLE] for name in ("probabilities", "strata", "predictions"))
    sample = auditing.Sample(*parts, rng.integers(2, size=SAMPLE))
    return rows, {"tally": auditing.tally(**rows), "sample": sample, "level": rng.uniform(0.8, 0.9)}


def sources(rng):
    rows, audit = audited(rng)
    cast = rows.pop("predictions")
    votes = np.column_stack([np.arange(ROWS), np.zeros(ROWS, int), cast])
    return rows | audit | {"votes": votes, "sample_votes": cast[:SAMPLE, None]}


def numbers(rng):
    predictions, strata = rng.normal(size=ROWS), 1 + np.arange(ROWS) % 2
    answers = np.where(np.arange(ROWS) < SAMPLE, rng.normal(size=ROWS), np.nan)
    whole = {"predictions": predictions, "answers": answers, "strata": strata}
    bounded = whole | {"low": predictions - 2, "high": predictions + 2}
    return whole | {f"sample_{name}": rows[:SAMPLE] for name, rows in bounded.items()}


def lottery(rng):
    masks = {"available": rng.random(ROWS) < 0.8, "drawn": rng.random(ROWS) < 0.1}
    return masks | {"key": jax.random.key(rng.integers(99)), "strata": pool(rng)["strata"]}


def widths(rng):
    return {
        "width": np.array(rng.uniform(0.2, 0.3)),
        "wanted": 0.1,
        "n_audited": 50.0,
        "n_rows": 900.0,
    }


def answering(rng):
    settings = stopping.Stopping(rng.uniform(0.4, 0.6), min_answers=8)
    model, pool = joint.Regressor("linear", robust=None, fence=None), rng.normal(size=(SAMPLE, 2))
    state = model.update(model.prepare(pool), np.arange(8), rng.normal(size=8))
    return {"model": model, "state": state, "features": pool, "settings": settings}


CASES = [
    Case(stopping.room_to_improve, answering),
    Case(auditing.class_doubt, lambda rng: {"probabilities": pool(rng)["probabilities"]}),
    Case(auditing.number_doubt, lambda rng: {"deviations": rng.random((ROWS, 2))}),
    Case(
        auditing.stratify,
        lambda rng: {"doubt": rng.random(ROWS), "available": rng.random(ROWS) < 0.8},
    ),
    Case(auditing.draw, lottery, {"size": 8}),
    Case(auditing.rows_needed, widths),
    Case(auditing.tally, pool),
    Case(auditing.estimate_classes, lambda rng: audited(rng)[1], grad="sample"),
    Case(auditing.estimate_sources, sources),
    Case(auditing.estimate_numbers, numbers),
]
