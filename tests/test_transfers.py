"""Data that fits goes to the device once. On a CPU, the classes are told that it is a card."""

import math

import jax
import numpy as np
import pytest

import wsal_jax as wsal
from wsal_jax._host import execution
from wsal_jax.datasets import make_votes

ROWS = 40_000


@pytest.fixture(autouse=True)
def _as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(execution, "on_cpu", lambda *_: False)


def large(shapes, size):
    return [shape for shape in shapes if math.prod(shape) >= size]


def test_a_label_model_sends_its_votes_once_however_many_steps_it_takes(uploads, rng):
    votes = make_votes(rng.integers(2, size=2 * ROWS), [0.5] * 24, 0.6)
    wsal.LabelModel("one_coin", abstain=-1).fit(votes)
    sent = sum(map(math.prod, large(uploads(), 2 * ROWS)))
    assert votes.size <= sent < 3 * votes.size  # a sample of the rows starts the fit


def test_a_regression_sends_its_rows_whole(uploads, rng):
    features = rng.normal(size=(ROWS, 16))
    wsal.BayesianRegressor().fit(features, features[:, 0] + rng.normal(size=ROWS))
    sent = large(uploads(), 4 * ROWS)
    assert 1 <= len(sent) <= 3
    assert min(rows for rows, _ in sent) >= ROWS


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_round_of_questions_leaves_the_pool_on_the_device(task, uploads, rng):
    pool = rng.normal(size=(ROWS // 8, 16))
    labels = (pool[:, 0] > 0).astype(int)
    learner = wsal.ActiveLearner(pool, task, basis="linear")
    for _ in range(2):
        learner.tell(rows := learner.ask(8), labels[rows])
    assert large(uploads(), pool.size)
    for _ in range(2):
        learner.tell(rows := learner.ask(8), labels[rows])
    assert not large(uploads(), pool.size // 2)


def test_a_sweep_sends_the_data_that_it_closes_over_once(uploads):
    data = np.ones(ROWS, np.float32)
    wsal.sweep(lambda x: jax.numpy.sum(x * data), {"x": np.arange(8.0)}, chunk_size=2)
    assert large(uploads(), ROWS) == [(ROWS,)]
