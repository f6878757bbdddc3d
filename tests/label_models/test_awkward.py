"""The default model where the votes cannot show the truth, and what it says of itself there."""

import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.label_models.sources import FIVE, accuracy, coin, dependent_rules, draw
from wsal_jax import LabelModel, Votes
from wsal_jax import label_models as lm
from wsal_jax.labeling import join_votes
from wsal_jax.labeling.passes import count_correct

DRAWN = draw(FIVE, [0.4, 0.6], 3000)
RULES, RULE_LABELS = dependent_rules(3000)
NO_VOTE = [[-1] * 5]


def fit(votes, gold=None, **settings):
    return LabelModel(classes=range(2), **settings).fit(votes, gold)


def first(labels, n):
    return np.where(np.arange(len(labels)) < n, labels, -1)


def judges(n_rows=3000, seed=0):
    """Five sources that agree on 90% of rows with a consensus that is wrong on 35% of them."""
    consensus = draw([coin(1, 0.9)] * 5, [0.5, 0.5], n_rows, seed)
    is_shared_error = np.random.default_rng(seed + 1).random(n_rows) < 0.35
    return consensus.votes, consensus.labels ^ is_shared_error


def gap(probabilities, labels):
    return probabilities.max(axis=1).mean() - accuracy(probabilities, labels)


def test_a_row_without_evidence_gets_no_label_unless_a_prior_or_true_labels_decide():
    for votes in (DRAWN.votes, RULES):
        model = fit(votes)
        np.testing.assert_array_equal(model.decided(votes), (votes >= 0).any(axis=1))
        assert model.predict(NO_VOTE).tolist() == [-1]
        assert model.predict(NO_VOTE, [1]).tolist() == [1]
        assert model.predict(NO_VOTE, undecided="guess") == model.class_prior_.argmax()
    assert fit(RULES, class_prior=[0.7, 0.3]).predict(NO_VOTE).tolist() == [0]
    assert fit(RULES, first(RULE_LABELS, 100)).predict(NO_VOTE).tolist() == [0]
    with pytest.raises(ValueError, match="'abstain' or 'guess'"):
        model.predict(NO_VOTE, undecided="random")


@pytest.mark.parametrize(
    ("classes", "abstain", "expected"),
    [
        ([0, 1], None, -1),
        ([1, 2], 0, 0),
        (["ham", "spam"], None, ""),
        (["ham", "spam"], "unsure", "unsure"),
        (["ham", "spam"], -1, -1),
        ([-1, 2], None, None),
        ([False, True], None, None),
    ],
)
def test_a_tie_gets_the_abstain_value(classes, abstain, expected):
    a, b = classes
    votes = [[a, b], [b, a], [a, a], [b, b]]
    labels = LabelModel(classes=classes, abstain=abstain).fit(votes).predict(votes)
    assert labels.tolist() == [expected, expected, a, b]


def test_silence_never_speaks_for_the_class_whose_rules_were_silent(rng):
    votes = np.where(rng.random((3000, 5)) < [0.3, 0.3, 0.2, 0.01, 0.01], [0, 0, 0, 1, 1], -1)
    votes[(votes == 1).any(axis=1), :3] = -1
    votes[:, 1] = np.where(votes[:, 0] == 0, -1, votes[:, 1])
    assert fit(votes).predict_proba(NO_VOTE)[0, 1] <= 0.5


@pytest.mark.parametrize("prior", [None, [0.8, 0.2]])
def test_unopposed_rules_that_fire_together_are_not_overturned(prior):
    patterns = np.array(list(itertools.product([-1, 0], [-1, 0], [-1, 1], [-1, 1])))
    counts = [300, 36, 23, 5, 11, 3, 2, 1, 139, 38, 35, 15, 26, 10, 6, 11]
    labels = fit(np.repeat(patterns, counts, axis=0), class_prior=prior).predict(patterns)
    for label in (0, 1):
        is_unopposed = (patterns == label).any(axis=1) & (patterns != 1 - label).all(axis=1)
        assert (labels[is_unopposed] == label).all()


def test_rare_rules_that_never_meet_do_not_pass_for_independent(rng):
    kind = rng.integers(60, size=3000)
    narrow = np.where(kind[:, None] == np.arange(30), np.arange(30) % 3, -1)
    broad = np.where((kind >= 30) | np.isin(kind, [1, 4]), 0, -1)
    model = LabelModel(classes=range(3)).fit(np.column_stack([narrow, broad]))
    assert model.predict([[-1, 1, *[-1] * 28, 0], [-1] * 31]).tolist() == [1, -1]


def test_a_rule_that_every_other_contradicts_is_rated_low_and_muted(rng):
    labels = rng.integers(2, size=1500)
    sound = [np.where((rng.random(1500) < 0.3) & (labels == c), c, -1) for c in [0, 1] * 3 + [1]]
    wrong = np.where((rng.random(1500) < 0.3) & (labels == 1), 0, -1)
    sound[2] = np.where(sound[0] == 0, -1, sound[2])  # so that the rules are not independent
    model = fit(np.stack([wrong, *sound], axis=1))
    assert model.accuracy_[0] < 0.2 < 0.85 < model.accuracy_[1:].min()
    assert model.report().worse_than_chance == ["0"]
    assert model.predict([[0] + [-1] * 7]).tolist() == [-1]


@pytest.mark.parametrize("n_agreeing", [2, 4])
def test_sources_that_always_agree_outvote_one_that_differs(n_agreeing):
    drawn = draw([coin(1, 0.6)], [0.5, 0.5], 300)
    votes = np.column_stack([*[drawn.labels] * n_agreeing, drawn.votes])
    np.testing.assert_array_equal(fit(votes).predict(votes), drawn.labels)
    assert fit([[1] * n_agreeing + [0]] * 2).predict([[1] * n_agreeing + [0]]).tolist() == [1]


def test_a_constant_source_changes_nothing_and_is_reported():
    votes = np.column_stack([DRAWN.votes, np.ones(3000, int)])
    model = fit(votes)
    expected = fit(DRAWN.votes).predict_proba(DRAWN.votes)
    np.testing.assert_allclose(model.predict_proba(votes), expected, atol=1e-4)
    assert (model.report().constant, model.report().worse_than_chance) == (["5"], [])
    assert "constant" in str(model.report())
    assert model.predict([[-1] * 5 + [1]]).tolist() == [-1]


def test_in_a_long_table_a_source_is_constant_on_its_own_lines_unless_all_are_rules():
    def report(votes):
        rows, sources = np.nonzero(votes >= 0)
        return LabelModel().fit(Votes.from_long(rows, sources, votes[rows, sources])).report()

    spammer, newcomer = (np.where(np.arange(3000) < n, 0, -1) for n in (200, 2))
    assert report(np.column_stack([DRAWN.votes, spammer, newcomer])).constant == ["5"]
    assert report(RULES).constant == []


def test_a_worker_who_is_nearly_always_right_is_not_worse_than_chance():
    drawn = draw([coin(0.9, 0.97)] * 4, [0.99, 0.01], 3000)
    worker = np.full(3000, -1)
    worker[np.flatnonzero(drawn.labels == 0)[:49]] = [0] * 48 + [1]
    report = fit(np.column_stack([drawn.votes, worker])).report()
    assert report.accuracy[4] > 0.9
    assert report.worse_than_chance == []


def test_agreement_is_not_proof_and_true_labels_correct_confidence_and_accuracies():
    votes, labels = judges()
    truth = (votes == labels[:, None]).mean(axis=0)
    plain, corrected = fit(votes), fit(votes, first(labels, 100))
    assert plain.predict_proba(votes).max() < 0.998
    assert (
        abs(gap(corrected.predict_proba(votes), labels))
        < 0.08
        < 0.25
        < gap(plain.predict_proba(votes), labels)
    )
    before, after = plain.report(), corrected.report()
    for report in (before, after):
        assert ((report.low < truth) & (truth < report.high)).all()
    assert (after.high - after.low < 0.6 * (before.high - before.low)).all()
    np.testing.assert_allclose(after.accuracy, truth, atol=0.1)
    assert "errors that all sources share cannot be seen" in str(before)
    assert "cannot be seen" not in str(after)


def test_answers_on_hard_rows_do_not_make_sound_sources_look_bad():
    gold = np.full(3000, -1)
    asked = fit(RULES).ask(RULES, 60)
    gold[asked] = RULE_LABELS[asked]
    report = fit(RULES, gold).report()
    truth = (RULE_LABELS[:, None] == RULES).sum(axis=0) / (RULES >= 0).sum(axis=0)
    assert ((report.low < truth) & (truth < report.high))[:4].all()
    assert set(report.worse_than_chance) <= {"4"}
    assert "majority vote" not in str(report)


def test_true_labels_correct_the_class_prior():
    plain, corrected = fit(RULES), fit(RULES, first(RULE_LABELS, 300))
    assert corrected.class_prior_[0] > plain.class_prior_[0] + 0.1


def test_one_more_row_never_flips_the_belief_in_independence():
    sizes = np.arange(90, 510)
    weights = (np.arange(510) < sizes[:, None]).astype(np.float32)
    votes = DRAWN.votes[:510]
    fits = jax.vmap(lambda weights: lm.fit("auto", votes, 2, weights=weights))(weights)
    belief = np.asarray(fits.setup.findings.independence)
    assert (belief[0], belief[-1]) == (0, 1)
    assert np.abs(np.diff(belief)).max() < 0.05


def test_the_class_is_the_pure_fit_and_padding_changes_nothing():
    gold = first(RULE_LABELS, 60)
    model = fit(RULES, gold)
    padded = np.pad(RULES, [(0, 50), (0, 2)], constant_values=-1)
    padded[-50:, :5], weights = 1, np.arange(3050) < 3000
    pure = lm.fit("auto", padded, 2, weights=weights * 1.0, gold=np.pad(gold, (0, 50)))
    found = lm.posterior(pure.tables, padded)[:3000]
    np.testing.assert_allclose(model.predict_proba(RULES), found, atol=1e-3)
    np.testing.assert_allclose(model.accuracy_, pure.accuracy[:5], atol=1e-3)


@given(st.integers(0, 99), st.booleans())
def test_any_tables_give_a_log_probability(seed, is_diagonal):
    rng, rows = (
        np.random.default_rng(seed),
        np.array(list(itertools.product(range(-1, 3), repeat=3))),
    )
    shapes = [3, (3, 3), (3, 3) if is_diagonal else (3, 3, 3), 3]
    tables = lm.Tables(*(rng.normal(size=shape).astype(np.float32) for shape in shapes))
    assert np.exp(lm.log_likelihood(tables, rows)).sum() == pytest.approx(1, abs=1e-4)


def test_the_likelihood_of_the_default_is_comparable_and_a_vote_has_none():
    auto, one_coin = (fit(DRAWN.votes, method=name).fit_.tables for name in ("auto", "one_coin"))
    ours, best = (lm.log_likelihood(tables, DRAWN.votes).mean() for tables in (auto, one_coin))
    assert best - 0.03 < ours < best + 0.002
    with pytest.raises(ValueError, match="no likelihood"):
        lm.log_likelihood(fit(DRAWN.votes, method="majority").fit_.tables, DRAWN.votes)


def test_a_soft_vote_is_right_if_its_likeliest_class_is():
    soft = Votes.from_soft([[0.6, 0.4], [0.5, 0.5], [0.1, 0.9], [0.9, 0.1], [np.nan] * 2])
    right, cast = count_correct(soft, np.array([0, 0, 0, -1, 1]))
    assert (right.tolist(), cast.tolist()) == ([1.5], [3])


@pytest.mark.parametrize("n_classes", [2, 77])
def test_one_soft_source_passes_through(n_classes, rng):
    soft = rng.dirichlet(np.linspace(0.1, 0.5, n_classes), 200)
    votes = Votes.from_soft(soft)
    np.testing.assert_array_equal(LabelModel().fit(votes).predict(votes), soft.argmax(axis=1))
    if n_classes == 2:
        both = join_votes(votes, Votes.from_sets(np.tile([[[1, 0]], [[0, 0]]], (100, 1, 1))))
        found = LabelModel().fit(both).predict_proba(both)[1::2, 1]
        assert np.corrcoef(found, soft[1::2, 1])[0, 1] > 0.99


@pytest.mark.parametrize("method", ["auto", "one_coin"])
def test_the_report_counts_votes_and_estimates_confusion_matrices(method):
    report = fit(DRAWN.votes, method=method).report()
    np.testing.assert_array_equal(report.votes, (DRAWN.votes >= 0).sum(axis=0))
    np.testing.assert_allclose(report.confusion_frame("4"), [[0.9, 0.1], [0.1, 0.9]], atol=0.04)


def test_the_report_lists_many_sources_with_the_worst_first():
    rates = np.where(np.arange(24) == 17, 0.52, 0.8)
    report = fit(draw([coin(0.5, rate) for rate in rates], [0.5, 0.5], 250).votes).report()
    assert str(report).splitlines()[1].split()[0] == "17"
    assert report.to_frame().index[0] == "0"


def test_ask_gives_new_rows_of_several_kinds_and_prefers_doubtful_ones():
    model, gold = fit(DRAWN.votes), first(DRAWN.labels, 1000)
    asked = model.ask(DRAWN.votes, 40, gold)
    assert len(set(asked)) == 40 <= 1000 <= asked.min()
    assert len(np.unique(DRAWN.votes[asked], axis=0)) > 10
    confidence = model.predict_proba(DRAWN.votes).max(axis=1)
    assert confidence[asked].mean() < confidence.mean() - 0.1
    np.testing.assert_array_equal(model.ask(DRAWN.votes, 10, gold), asked[:10])
    assert sorted(model.ask(DRAWN.votes[:4], 9, [-1, 0, -1, -1])) == [0, 2, 3]
    assert len(model.ask(DRAWN.votes[:4], 0)) == len(model.ask(DRAWN.votes[:0], 3)) == 0
    with pytest.raises(ValueError, match="n must be"):
        model.ask(DRAWN.votes, -1)
