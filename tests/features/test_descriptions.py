import numpy as np
import pytest

from reference_torch import descriptions as reference
from tests.features.examples import comments, embed
from wsal_jax import keyword_rule
from wsal_jax.features import Featurizer, described_share, uncovered, weak_votes
from wsal_jax.label_models.descriptions import Descriptions, from_descriptions

TEXTS, TRUTH = comments()
MEANINGS = {"spam": "advertisement", "ham": "music"}


def clusters(rng):
    """Three clusters, and descriptions that point only roughly at them."""
    centres, truth = 3 * np.eye(3, 8), np.arange(300) % 3
    return centres[truth] + rng.normal(size=(300, 8)), centres + rng.normal(size=(3, 8)), truth


def votes_of(texts=TEXTS, embed=embed, **sources):
    featurizer, matrix = Featurizer.fit(texts, embed=embed)
    return weak_votes(featurizer, texts, matrix, **sources)


def likeliest(votes):
    entries, mass = votes.to_entries(), np.zeros((len(votes), len(votes.classes)))
    mass[entries.rows, entries.labels] = entries.weights
    return votes.classes[mass.argmax(axis=1)]


def test_parity(parity, rng):
    rows, names, _ = clusters(rng)
    ours = from_descriptions(parity.jax(rows), parity.jax(names))
    parity.close(ours, reference.from_descriptions(parity.torch(rows), parity.torch(names)))


def test_beside_other_sources_only_the_votes_that_they_bear_out_are_kept(parity, rng):
    rows, names, truth = clusters(rng)
    # The others see every other row, never vote class 2, and put half of cluster 0 in class 1.
    truth = np.where((truth == 0) & (rows[:, 0] < 3), 1, truth)
    others = np.where((np.arange(300) % 2 == 0) & (truth < 2), truth, -1)
    ours = np.asarray(from_descriptions(parity.jax(rows), parity.jax(names), None, others))
    alone = reference.from_descriptions(parity.torch(rows), parity.torch(names))
    parity.close(ours, alone * reference.agreeing(alone, parity.torch(others))[:, None])
    guesses, kept = alone.argmax(dim=1).cpu().numpy(), ours.any(axis=1)
    assert kept[guesses == 2].all()
    assert np.mean(truth[guesses == 0] == 0) < 0.7 < np.mean(truth[kept & (guesses == 0)] == 0)


def test_refinement_finds_the_clusters_that_the_nearest_description_misses(rng):
    rows, names, truth = clusters(rng)
    nearest = np.argmax(from_descriptions(rows, names, config=Descriptions(steps=0)), axis=1)
    centred = names - names.mean(axis=0)
    cosines = (rows - rows.mean(axis=0)) @ centred.T / np.linalg.norm(centred, axis=1)
    np.testing.assert_array_equal(nearest, cosines.argmax(axis=1))
    refined = np.argmax(from_descriptions(rows, names), axis=1)
    assert np.mean(refined == truth) > max(0.9, np.mean(nearest == truth) + 0.03)


def test_rows_of_no_weight_move_nothing(rng):
    rows, names, _ = clusters(rng)
    weights, other = 1.0 * (np.arange(300) < 200), np.vstack([rows[:200], 50 + rows[200:]])
    first, second = (from_descriptions(own, names, weights)[:200] for own in (rows, other))
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_descriptions_set_the_classes_and_need_no_shared_word():
    votes = votes_of(descriptions=MEANINGS)
    assert (votes.classes.tolist(), votes.sources) == (["spam", "ham"], ("descriptions",))
    assert np.mean(likeliest(votes) == TRUTH) > 0.95


def test_without_an_encoder_descriptions_match_by_their_words():
    votes = votes_of(embed=None, descriptions={"spam": ["free", "money"], "ham": "great_song"})
    assert np.mean(likeliest(votes) == TRUTH) > 0.9


@pytest.mark.parametrize("embed", [embed, None])
def test_descriptions_abstain_on_an_empty_text(embed):
    votes = votes_of(["", *TEXTS[1:]], embed, descriptions=["money", "song"])
    assert set(votes.to_entries().rows) == set(range(1, len(TEXTS)))


def test_descriptions_stand_beside_votes_and_rules():
    given = np.where(np.arange(len(TEXTS)) < 5, TRUTH, None)[:, None]
    rule, classes = keyword_rule("free", "spam"), ["ham", "spam"]
    votes = votes_of(votes=given, rules=[rule], descriptions=MEANINGS, classes=classes)
    assert votes.sources == ("0", "keyword:free", "descriptions")
    assert votes.classes.tolist() == classes
    silent = [row for row, text in enumerate(TEXTS) if row >= 5 and "free" not in text]
    assert uncovered(votes).tolist() == silent
    assert described_share(votes) == pytest.approx(len(silent) / len(TEXTS), abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"descriptions": {"spam": "ads"}}, "two classes or more"),
        ({"descriptions": "spam"}, "two classes or more"),
        ({"descriptions": {"spam": "ads", "ham": " "}}, "class 'ham' needs a few words"),
        ({"descriptions": {"spam": "ads", "ham": "ads"}}, "same description"),
        ({"descriptions": MEANINGS, "classes": ["spam", "eggs"]}, "Describe each class"),
        ({"descriptions": MEANINGS, "embed": None}, r"\['spam', 'ham'\].*embed=True"),
        ({"descriptions": MEANINGS, "embed": None, "texts": np.eye(3)}, "need text"),
        ({"descriptions": MEANINGS, "votes": [["spam"]]}, "1 rows and the pool 300"),
        ({"descriptions": MEANINGS, "rules": [keyword_rule("free", "eggs")]}, "eggs"),
    ],
)
def test_bad_descriptions_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        votes_of(**arguments)
