"""The default model on sources whose truth is known, and on awkward ones."""

import itertools

import numpy as np
import pytest
from sklearn.metrics import f1_score

from tests.label_models.sources import FIVE, accuracy, brier, coin, dependent_rules, draw, rule
from wsal_jax import LabelModel, Votes
from wsal_jax.datasets import make_votes

EVERY_ROW = np.array(list(itertools.product([-1, 0, 1], repeat=5)), np.int8)
SHY = [
    np.array([[0.6, 0.05], [0.1, 0.25], [0.3, 0.7]]),
    np.array([[0.2, 0.1], [0.1, 0.7], [0.7, 0.2]]),
]
SILENT = coin(0, 0.5)


def fit(votes, gold=None, **settings):
    return LabelModel(classes=range(2), **settings).fit(votes, gold)


@pytest.mark.parametrize(
    ("tables", "prior"),
    [
        (FIVE, [0.5, 0.5]),
        (FIVE, [0.1, 0.9]),
        ([coin(0.9, 0.9), coin(0.8, 0.65), coin(0.7, 0.6), SILENT, SILENT], [0.3, 0.7]),
        ([*[coin(1, 0.95)] * 3, coin(1, 0.7), coin(1, 0.65)], [0.5, 0.5]),
        ([*FIVE[1:], coin(0.6, 0.2)], [0.4, 0.6]),
        ([*SHY, *FIVE[:3]], [0.6, 0.4]),
        ([rule(c % 2, 0.2 + c / 10, 0.05) for c in range(5)], [0.75, 0.25]),
    ],
    ids=["even", "uneven", "three", "excellent", "a liar", "telling silence", "rules"],
)
def test_on_independent_sources_it_is_within_a_point_of_the_true_model(tables, prior):
    drawn = draw(tables, prior, 8000)
    model = fit(drawn.votes)
    found = model.predict_proba(drawn.votes)
    assert accuracy(found, drawn.labels) > accuracy(drawn.truth, drawn.labels) - 0.01
    assert brier(found, drawn.labels) < brier(drawn.truth, drawn.labels) + 0.01
    assert model.report().copies == []


def test_accuracy_intervals_cover_at_about_their_level_and_the_default_allows_for_more():
    truth, sets = (
        np.array([0.6, 0.7, 0.75, 0.8, 0.9]),
        [draw(FIVE, [0.4, 0.6], 3000, seed) for seed in range(40)],
    )
    reports = [fit(each.votes, method="one_coin").report(level=0.9) for each in sets]
    assert 0.83 < np.mean([(r.low <= truth) & (truth <= r.high) for r in reports]) < 0.97
    default = fit(sets[0].votes).report(level=0.9)
    assert (default.low < reports[0].low).all()
    np.testing.assert_allclose(default.high, reports[0].high, atol=0.02)


def test_silence_is_evidence_when_every_rule_votes_the_rare_class():
    tables = [rule(1, recall, 0.04) for recall in (0.3, 0.4, 0.45, 0.5, 0.6)]
    drawn = draw(tables, [0.92, 0.08], 8000)
    model = LabelModel(abstain=-1).fit(drawn.votes)
    best = f1_score(drawn.labels, drawn.truth.argmax(axis=1))
    assert f1_score(drawn.labels, model.predict(drawn.votes)) > best - 0.02
    silent, lone = model.predict_proba([[-1] * 5, [1, -1, -1, -1, -1]])[:, 1]
    assert silent < model.class_prior_[1] / 5
    assert 5 * silent < lone < 0.5


@pytest.mark.parametrize("prior", [None, [0.3, 0.7]])
def test_a_row_with_no_vote_gets_the_class_prior(prior):
    model = fit(draw(FIVE, [0.3, 0.7], 8000).votes, class_prior=prior)
    np.testing.assert_allclose(model.predict_proba([[-1] * 5])[0], model.class_prior_, atol=1e-6)
    np.testing.assert_allclose(model.class_prior_, [0.3, 0.7], atol=0.03)


def awkward_sets():
    rare = draw([*FIVE[:4], SILENT], [0.9, 0.1], 4000).votes
    rare[0] = [-1, -1, -1, -1, 1]
    agreed = np.repeat(draw(FIVE, [0.5, 0.5], 4000).labels[:, None], 5, axis=1)
    noise = np.random.default_rng(0).integers(-1, 2, (2, 300, 5))
    liar = draw([*FIVE[1:], coin(0.6, 0.2)], [0.4, 0.6], 4000).votes
    opposed = np.column_stack([agreed[:, :2], 1 - agreed[:, 0], np.full((4000, 2), -1)])
    sets = [rare, np.where(rare >= 0, agreed, -1), *noise, liar, opposed, dependent_rules(4000)[0]]
    return [*sets, np.full((9, 5), -1), EVERY_ROW[100:101]]


@pytest.mark.parametrize("votes", awkward_sets())
def test_a_vote_moves_a_row_toward_its_class_unless_its_source_is_reported(votes):
    model = fit(votes.astype(np.int8))
    found, worse = model.predict_proba(EVERY_ROW), model.report().worse_than_chance
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-12)
    for source, label in itertools.product(range(5), range(2)):
        if str(source) not in worse:
            voted, silent = (found[EVERY_ROW[:, source] == code] for code in (label, -1))
            assert (
                voted[:, label] / voted[:, 1 - label] > silent[:, label] / silent[:, 1 - label]
            ).all()


def test_a_source_worse_than_chance_is_reported_and_counts_against_its_vote():
    report = fit(draw([*FIVE[1:], coin(0.6, 0.2)], [0.4, 0.6], 8000).votes).report()
    assert report.worse_than_chance == ["4"]
    assert report.weight[4] < -1


@pytest.mark.parametrize("votes", [draw(FIVE, [0.4, 0.6], 8000).votes, dependent_rules(8000)[0]])
def test_five_exact_copies_change_nothing(votes):
    copied = np.hstack([votes, *[votes[:, :1]] * 5])
    model = fit(copied)
    np.testing.assert_allclose(
        model.predict_proba(copied), fit(votes).predict_proba(votes), atol=1e-4
    )
    assert model.report().copies == [("0", "5", "6", "7", "8", "9")]


@pytest.mark.parametrize("flipped", [0.02, 0.1])
def test_near_copies_are_found_discounted_and_reported(flipped, rng):
    drawn = draw(FIVE, [0.5, 0.5], 8000)
    copies = np.repeat(drawn.votes[:, :1], 5, axis=1)
    copies = np.where((copies >= 0) & (rng.random(copies.shape) < flipped), 1 - copies, copies)
    votes = np.hstack([drawn.votes, copies])
    model = fit(votes)
    assert (
        accuracy(model.predict_proba(votes), drawn.labels)
        > accuracy(drawn.truth, drawn.labels) - 0.01
    )
    assert "Copies, counted as one source: ['0', '5', '6', '7', '8', '9']" in str(model.report())


@pytest.mark.parametrize("votes", [draw(FIVE, [0.4, 0.6], 8000).votes, dependent_rules(8000)[0]])
def test_the_order_of_rows_and_sources_does_not_matter(votes, rng):
    expected = fit(votes).predict_proba(votes)
    rows, sources = rng.permutation(len(votes)), rng.permutation(5)
    shuffled = fit(votes[rows][:, sources])
    np.testing.assert_allclose(shuffled.predict_proba(votes[:, sources]), expected, atol=1e-3)
    np.testing.assert_array_equal(fit(votes).predict_proba(votes), expected)


def test_dependent_rules_are_not_believed_and_true_labels_or_the_prior_help():
    votes, labels = dependent_rules(8000)
    gold = np.where(np.arange(8000) < 200, labels, -1)
    plain, helped = fit(votes), fit(votes, gold)
    scores = [brier(m.predict_proba(votes)[200:], labels[200:]) for m in (plain, helped)]
    assert scores[1] < scores[0] - 0.05
    assert brier(fit(votes, class_prior=[0.7, 0.3]).predict_proba(votes), labels) < scores[0] - 0.02
    assert helped.accuracy_[4] < plain.accuracy_[4] - 0.2
    assert helped.report().worse_than_chance == ["4"]
    np.testing.assert_array_equal(helped.predict_proba(votes, gold)[:200], np.eye(2)[labels[:200]])


def test_thousands_of_sources_do_not_underflow_and_a_copy_among_them_is_found(rng):
    labels = rng.integers(2, size=200)
    votes = make_votes(labels, [0.2] + [0.9] * 2998, 0.6)
    votes = np.hstack([votes, votes[:, :1]])
    model = fit(votes)
    np.testing.assert_array_equal(model.predict(votes), labels)
    assert model.fit_.setup.share[[0, 1, -1]].tolist() == [0.5, 1, 0.5]


@pytest.mark.parametrize(("n_sources", "n_classes"), [(6, 1500), (1200, 56)])
def test_many_classes_keep_no_confusion_matrices(n_sources, n_classes, rng):
    labels = rng.integers(n_classes, size=500)
    votes = make_votes(labels, [min(1, 10 / n_sources)] * n_sources, 0.8, n_classes=n_classes)
    model = LabelModel(classes=range(n_classes)).fit(votes)
    assert accuracy(model.predict_proba(votes), labels) > 0.98
    assert model.fit_.tables.evidence.shape == (n_sources, n_classes)


def test_soft_votes_tell_more_than_their_favourites_and_sets_rule_out_a_class(rng):
    labels = rng.integers(3, size=2000)
    scores = np.eye(3)[labels][:, None] + rng.normal(size=(2000, 4, 3))
    soft = np.exp(scores / 2) / np.exp(scores / 2).sum(axis=2, keepdims=True)
    ruled_out = (labels[:, None] + rng.integers(1, 3, (2000, 4))) % 3

    def fitted(mass):
        votes = Votes.from_soft(mass / mass.sum(axis=2, keepdims=True))
        return LabelModel().fit(votes).predict_proba(votes)

    ideal = np.exp(scores.sum(axis=1)) / np.exp(scores.sum(axis=1)).sum(axis=1, keepdims=True)
    assert accuracy(fitted(soft), labels) > accuracy(ideal, labels) - 0.01
    hard = np.eye(3)[soft.argmax(axis=2)]
    assert brier(fitted(soft), labels) < brier(fitted(hard), labels) - 0.03
    one_left = np.ptp(ruled_out, axis=1) > 0
    assert accuracy(fitted(1 - np.eye(3)[ruled_out])[one_left], labels[one_left]) > 0.99


def test_on_real_rules_it_beats_the_vote_where_one_coin_collapses(data_folder):
    with np.load(data_folder / "votes" / "youtube.npz") as arrays:
        votes, labels = arrays["votes"], arrays["labels"]
    report = fit(votes).report(votes, labels)
    assert report.scores.macro_f1 > report.vote_scores.macro_f1 + 0.03


def test_soft_votes_that_lean_to_one_class_are_corrected(rng):
    labels = rng.integers(3, size=2000)
    scores = np.eye(3)[labels][:, None] + rng.normal(size=(2000, 4, 3))
    soft = np.exp(scores + np.array([1, 0, 0]))
    votes = Votes.from_soft(soft / soft.sum(axis=2, keepdims=True))
    ours, vote = (LabelModel(m).fit(votes).predict_proba(votes) for m in ("auto", "majority"))
    assert accuracy(ours, labels) > accuracy(scores.sum(axis=1), labels) - 0.05
    assert accuracy(ours, labels) > accuracy(vote, labels) + 0.1


def test_a_few_dozen_rows_do_not_mislead_it():
    unseen = draw(FIVE, [0.5, 0.5], 8000, seed=99)
    models = [fit(draw(FIVE, [0.5, 0.5], 30, seed).votes) for seed in range(20)]
    assert min(accuracy(m.predict_proba(unseen.votes), unseen.labels) for m in models) > 0.7
