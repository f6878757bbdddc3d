import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reference_torch import active as reference
from wsal_jax import active, blr, joint
from wsal_jax._core import pytree
from wsal_jax.active.regression import STRATEGIES

KEY = jax.random.key(0)
INFORMED = ["max_variance", "variance_reduction", "lcmd"]


def fitted(pool, known, cov=1.0, noise=0.5, intercept=False):
    """A plain linear model, and its state once the `known` rows are answered."""
    prior, settings = (
        blr.Prior(cov=cov, noise=noise, intercept=intercept),
        joint.Acquisition(dtype=None),
    )
    model = joint.Regressor("linear", prior, robust=None, fence=None, acquisition=settings)
    known = np.asarray(known, np.int32)
    return model, model.update(model.prepare(pool), known, pool[known, -1])


def select(pool, known, rule, size, available=None, cost=None, **prior):
    given = *fitted(pool, known, **prior), rule, size
    return np.asarray(active.select(KEY, *given, available=available, cost=cost))


def variances(pool, known, ridge):
    """By QR in float64."""
    stacked = np.vstack([pool[known], np.diag(np.sqrt(ridge * np.ones(pool.shape[1])))])
    return np.sum((pool @ np.linalg.inv(np.linalg.qr(stacked, mode="r"))) ** 2, axis=1)


@pytest.mark.parametrize("name", INFORMED)
def test_scores_before_and_after_a_pick_match_torch(parity, rng, name):
    pool, rule = rng.normal(size=(40, 3)), STRATEGIES[name]

    @jax.jit
    def scores(model, state):
        design = model.design(
            KEY, state, joint.Request(np.ones(40, bool), np.zeros(0, int), None, True)
        )
        state = rule.start(KEY, design)
        return rule.scores(state, design), rule.scores(rule.condition(state, design, 4), design)

    precision = parity.torch(0.25 * np.eye(3))
    for n, ours in zip((4, 5), scores(*fitted(parity.jax(pool), range(4))), strict=True):
        twin = getattr(reference, name)(parity.torch(pool), [*range(n)], precision)
        if name == "variance_reduction":  # ours is a share of the mean variance at the start
            twin /= reference.max_variance(parity.torch(pool), [*range(4)], precision).mean()
        parity.close(np.maximum(ours, 0)[n:], twin[n:])


@pytest.mark.parametrize("name", INFORMED)
def test_a_batch_conditions_on_its_earlier_picks_as_torch_does(x64, rng, name):
    pool = rng.normal(size=(40, 3))
    picks = select(pool, np.arange(2), STRATEGIES[name], 12)
    precision = torch.eye(3, dtype=torch.float64) / 4
    twin = reference.select(getattr(reference, name), torch.tensor(pool), [0, 1], precision, 12)
    assert picks.tolist() == twin


@given(st.integers(0, 2**31), st.integers(1, 40))
def test_picks_are_distinct_available_and_spread_over_distinct_rows(seed, n_distinct):
    rng = np.random.default_rng(seed)
    kinds, available = rng.integers(n_distinct, size=40), rng.random(40) < rng.random()
    pool, known = rng.normal(size=(40, 3)).astype(np.float32)[kinds], np.array([-1, -1])
    for name in INFORMED:
        rule = STRATEGIES[name]
        picks = select(pool, known, rule, 12, available=available)
        n = min(available.sum(), 12)
        assert (picks[n:] == -1).all()
        assert available[picks[:n]].all()
        assert len(set(picks[:n])) == n
        assert len(set(kinds[picks[:n]])) == min(n, len(set(kinds[available])))


def test_the_twin_stops_where_the_pool_ends():
    picks = reference.select(reference.max_variance, torch.eye(3), [0], torch.eye(3), 4)
    assert picks == [1, 2, -1, -1]


def test_shortlists_keep_track_of_copies(x64, rng):
    """A shortlist must pick as the whole pool does, also among many copies of each row."""
    pool = np.tile(rng.normal(size=(40, 3)) * rng.lognormal(size=(40, 1)), (120, 1))

    @jax.tree_util.register_static
    class Whole:
        replicates = True
        start, scores = active.MaxVariance().start, active.MaxVariance().scores
        condition = active.MaxVariance().condition

    picks = [select(pool, range(11), rule, 60) for rule in (active.MaxVariance(), Whole())]
    np.testing.assert_array_equal(picks[0] % 40, picks[1] % 40)
    assert len(set(picks[0].tolist())) == 60


@pytest.mark.parametrize("name", INFORMED)
def test_a_row_that_costs_too_much_gives_way(rng, name):
    pool, cost = rng.normal(size=(40, 3)).astype(np.float32), np.full(40, 3, np.float32)
    first = select(pool, [0, 1], name, 12, cost=cost)
    np.testing.assert_array_equal(first, select(pool, [0, 1], name, 12))
    cost[first[:3]] = 1000
    assert not set(first[:3]) & set(select(pool, [0, 1], name, 12, cost=cost))


def test_1000_float32_picks_on_raw_degree_7_features_score_as_a_float64_refit(rng):
    """The pool is large enough to be shortlisted."""
    pool = np.vander(rng.uniform(0, 10, 4200), 8, increasing=True).astype(np.float32)
    none = [-1]
    picks = select(pool, none, active.MaxVariance(), 1000)
    exact = pool.astype(np.float64)
    for step, pick in enumerate(picks):
        scores = variances(exact, picks[:step], 0.25)
        scores[picks[:step]] = 0
        assert scores[pick] >= 0.99 * scores.max()
    posterior = blr.fit(pool[picks], pool[picks, 1], blr.Prior(cov=1.0, noise=0.5, intercept=False))
    found = blr.predict(posterior, pool).model_variance
    np.testing.assert_allclose(found, 0.25 * variances(exact, picks, 0.25), rtol=0.01)


def test_shortlisted_variance_reduction_scores_as_the_whole_pool(rng):
    pool = rng.normal(size=(20_000, 8)).astype(np.float32)
    picks = select(pool, np.arange(2), "variance_reduction", 60)
    exact, known = pool.astype(np.float64), [0, 1]
    for pick in picks:
        spread = exact @ np.linalg.inv(exact[known].T @ exact[known] + np.eye(8) / 4)
        scores = np.sum(spread @ (exact.T @ exact) * spread, 1) / (1 + np.sum(spread * exact, 1))
        scores[known] = 0
        assert scores[pick] >= 0.99 * scores.max()
        known.append(pick)


def test_variance_reduction_does_not_mistake_rounding_errors_for_scores(rng):
    """With so little noise, a pick cancels all seven digits of its near twins' variance."""
    kinds = np.arange(40) % 8
    pool = (rng.normal(size=(8, 8))[kinds] + rng.normal(0, 1e-6, (40, 8))).astype(np.float32)
    picks = select(pool, [0, 1], "variance_reduction", 6, noise=1e-5)
    assert sorted(kinds[picks]) == [2, 3, 4, 5, 6, 7]


def test_sampled_lcmd_covers_the_pool_as_well_as_the_exact_one_and_finds_a_rare_cluster(rng):
    pool = rng.normal(size=(20_000, 8)).astype(np.float32)
    pool[-3:] += 100
    gaps = []
    for rule in (active.LCMD(), active.LCMD(exact=True)):
        picks = select(pool, np.arange(2), rule, 60)
        assert picks.max() >= len(pool) - 3
        gaps.append(((pool[:, None] - pool[None, picks]) ** 2).sum(axis=2).min(axis=1).mean())
    assert gaps[0] < 1.05 * gaps[1]


def test_variance_reduction_serves_its_targets(rng):
    pool = (
        rng.normal(size=(40, 3)).astype(np.float32) * np.eye(3, dtype=np.float32)[np.arange(40) % 3]
    )
    rule = active.VarianceReduction(targets=np.array([[0, 1.0, 0]]))
    picks = select(pool, np.arange(2), rule, 5)
    assert (picks % 3 == 1).all()


def test_a_flat_prior_and_a_flat_intercept_pick_the_ends_of_a_line():
    pool = np.linspace(2000, 2001, 40, dtype=np.float32)[:, None] - 2000.25
    picks = select(pool, [-1], "max_variance", 4, cov=np.inf, intercept=True)
    assert sorted(picks.tolist()) == [0, 1, 38, 39]


@pytest.mark.parametrize("cov", [1e20, 1e36])
def test_a_vague_prior_does_not_overflow(rng, cov):
    pool = rng.normal(0, 1000, (40, 3)).astype(np.float32)
    pool[:10] = pool[0] * np.linspace(1, 2, 10)[:, None]
    picks = select(pool, [-1, -1], "variance_reduction", 12, cov=cov)
    assert np.linalg.matrix_rank(pool[picks[:3]]) == 3


def test_your_own_strategy_needs_three_methods(rng):
    @pytree
    class Alternating:
        def start(self, key, design):
            return 1.0

        def scores(self, sign, design):
            return sign * design.rows[:, 0]

        def condition(self, sign, design, position):
            return -sign

    pool = rng.normal(size=(40, 3)).astype(np.float32)
    picks = select(pool, np.array([-1]), Alternating(), 4)
    np.testing.assert_array_equal(picks, np.argsort(pool[:, 0])[[-1, 0, -2, 1]])
