"""Fits that see the rows in parts. The limits are made small, so that small data passes them."""

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wsal_jax import LabelModel
from wsal_jax import label_models as lm
from wsal_jax.datasets import make_votes
from wsal_jax.label_models import blocks, fitting
from wsal_jax.label_models.pairs import count_pairs
from wsal_jax.labeling import Votes, as_votes, join_votes, patterns, vote_rows
from wsal_jax.labeling.vote_rows import VoteRows

LABELS = np.random.default_rng(0).choice(2, 12_000, p=[0.3, 0.7])
VOTES = make_votes(LABELS, 0.5, np.linspace(0.6, 0.85, 10))
BATCHES = np.split(VOTES, [1, 700, 700, 5000, 11_000])


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(vote_rows, "_CHUNK_CELLS", 40_000)
    monkeypatch.setattr(patterns, "MAX_ROWS", 2048)
    monkeypatch.setattr(patterns, "MIN_ROWS", 1024)


def model(method="auto"):
    return LabelModel(method, classes=[0, 1])


def test_a_fit_that_starts_on_a_sample_ends_at_the_fit_of_all_rows(rng):
    whole = lm.fit(lm.Auto(tol=1e-5), VOTES, 2)
    fitted = model().fit(rng.permutation(VOTES))
    assert not fitted._patterns.is_exact
    assert fitted.fit_.status.converged
    np.testing.assert_allclose(fitted.accuracy_, whole.accuracy, atol=5e-4)
    # The design effect comes from the pairs in the sample, which is tiny here.
    expected = lm.posterior(whole.tables, VOTES)
    np.testing.assert_allclose(fitted.predict_proba(VOTES), expected, atol=3e-3)


def test_batches_and_a_memory_map_give_exactly_the_fit_in_memory(tmp_path):
    expected = model().fit(VOTES).predict_proba(VOTES)
    np.save(tmp_path / "votes.npy", VOTES)
    mapped = np.load(tmp_path / "votes.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", float, expected.shape)
    model().fit(mapped).predict_proba(mapped, out=out)
    np.testing.assert_array_equal(out, expected)
    for batches in (BATCHES, lambda: iter(BATCHES)):
        np.testing.assert_array_equal(model().fit_batches(batches).predict_proba(VOTES), expected)


def test_a_split_vote_that_the_sample_misses_does_not_stop_the_fit():
    rows, sources = np.nonzero(VOTES >= 0)
    table = np.column_stack([rows, sources, VOTES[rows, sources]])
    coding = {"classes": [0, 1], "row_ids": range(len(VOTES))}
    second_answer = table[-1] ^ [0, 0, 1]
    fitted = model().fit(Votes.from_long(*np.vstack([table, second_answer]).T, **coding))
    assert not fitted._patterns.rows.is_soft
    np.testing.assert_allclose(fitted.accuracy_, model().fit(VOTES).accuracy_, atol=1e-3)


def test_a_reader_may_fill_one_buffer_with_every_batch():
    def batches():
        votes, weights = np.empty((500, 10), np.int8), np.empty(500)
        for start in range(0, len(VOTES), 500):
            votes[:], weights[:] = VOTES[start : start + 500], 1 + start % 3
            yield votes, None, weights

    expected = model().fit(VOTES, sample_weight=1 + np.arange(len(VOTES)) // 500 * 500 % 3)
    np.testing.assert_array_equal(model().fit_batches(batches).accuracy_, expected.accuracy_)


@pytest.mark.parametrize("n_rows", [1, 4096, 5000])
def test_blocks_give_the_counts_of_all_rows_at_once(n_rows, x64, rng):
    weights = rng.uniform(1, 2, 8192) * (np.arange(8192) < n_rows)
    gold = np.where(rng.random(8192) < 0.1, LABELS[:8192], -1)
    tables = lm.one_coin(np.full(10, 0.5), np.linspace(0.6, 0.9, 10), np.array([0.3, 0.7]))
    found = [
        (fitting.e_step(lm.Auto(), tables, rows), jax.jit(count_pairs)(rows, np.arange(10)))
        for rows in (lm.VoteBatch(VOTES[:8192], weights, gold, 2, n) for n in (None, n_rows))
    ]
    chex.assert_trees_all_close(*found, rtol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_pure_fit_and_its_gradient_are_the_same_in_blocks(n_classes, x64, monkeypatch):
    votes = make_votes(LABELS[:5000] + (np.arange(5000) % (n_classes - 1)), 0.5, [0.7] * 5)

    def doubt(smoothing):
        method = lm.DawidSkene(smoothing=smoothing, max_steps=5)
        tables = lm.fit(method, votes, n_classes, differentiable=True).tables
        return lm.posterior(tables, votes).var()

    whole = jax.jit(jax.value_and_grad(doubt))(1.0)
    assert np.isfinite(whole).all()
    monkeypatch.setattr(blocks, "MANY_VOTES", 20_000)
    jax.clear_caches()
    np.testing.assert_allclose(jax.jit(jax.value_and_grad(doubt))(1.0), whole, rtol=1e-8)


def test_batches_that_cannot_be_read_again_are_refused():
    with pytest.raises(ValueError, match="12,000 rows at first, and 0 when read again"):
        model().fit_batches(iter(BATCHES))


def test_partial_fit_is_exact_while_the_distinct_rows_are_few():
    fitted, votes = model(), VOTES[:, :5]
    for batch in np.array_split(votes, 7):
        fitted.partial_fit(batch)
    np.testing.assert_array_equal(
        fitted.predict_proba(votes), model().fit(votes).predict_proba(votes)
    )


def test_partial_fit_keeps_a_bounded_and_fair_sample():
    fitted = model()
    for batch in np.array_split(VOTES[np.argsort(LABELS)], 4):  # a stream that drifts
        assert len(fitted.partial_fit(batch)._patterns.rows) <= 2048
    whole = model().fit(VOTES)
    assert np.abs(fitted.predict_proba(VOTES) - whole.predict_proba(VOTES)).mean() < 0.02
    sampled, exact = fitted.report(), whole.report()
    assert (sampled.high - sampled.accuracy).mean() > 1.5 * (exact.high - exact.accuracy).mean()
    np.testing.assert_allclose(sampled.votes, exact.votes, rtol=0.1)


def test_every_true_label_stays_in_the_sample():
    gold = np.where(np.arange(len(LABELS)) % 400 == 0, LABELS, -1)
    rows = model("majority").fit(VOTES, gold)._patterns.rows
    assert rows.weights[rows.gold >= 0].sum() == 30


@given(
    arrays(np.int8, (40, 3), elements=st.integers(-1, 1)), st.booleans(), st.sampled_from([2, 99])
)
def test_merging_keeps_each_distinct_row_once_with_its_count(cells, is_listed, n_classes):
    votes = as_votes(cells[:, :2], classes=range(n_classes))
    rows = VoteRows(join_votes(votes) if is_listed else votes, None, cells[:, 2].astype(np.int32))
    merged = patterns.merge_repeats(rows)
    found = np.column_stack([merged.votes.to_dense(), merged.gold, merged.weights])
    assert (
        sorted(found.tolist())
        == np.column_stack(np.unique(cells, axis=0, return_counts=True)).tolist()
    )


def test_rows_whose_hashes_collide_are_not_merged(monkeypatch):
    monkeypatch.setattr(patterns, "row_hashes", lambda rows: np.zeros(len(rows), np.uint64))
    merged = patterns.merge_repeats(VoteRows(as_votes(VOTES[:50], classes=range(9))))
    assert sorted(merged.votes.codes.tolist()) == sorted(VOTES[:50].tolist())
