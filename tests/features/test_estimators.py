"""The learner and the classifier on raw texts and frames. All share one shape of features."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import wsal_jax as wsal
from tests.features.examples import TOPICS, comments, embed

(TEXTS, TRUTH), (NEW, NEW_TRUTH) = comments(), comments(100, seed=1)
RULES = [wsal.keyword_rule("song", "ham"), wsal.keyword_rule("free", "spam")]
MEANINGS = {"spam": "advertisement", "ham": "music"}


def learner_of(pool=TEXTS, **options):
    return wsal.ActiveLearner(pool, "classification", embed=embed, **options)


def answer(learner, n):
    for _ in range(n // 5):
        rows = learner.ask(5)
        learner.tell(rows, TRUTH[rows])


def accuracy(model, new=NEW):
    return np.mean(model.predict(new) == NEW_TRUTH)


def test_descriptions_alone_label_new_texts():
    learner = learner_of(descriptions=MEANINGS)
    assert learner.classes_.tolist() == ["spam", "ham"]
    assert accuracy(learner) > 0.95
    assert learner.pool_proba().max(axis=1).mean() == pytest.approx(0.7, abs=0.02)
    assert len(learner.uncovered()) == len(TEXTS)
    assert np.isfinite(learner.predict_proba(["", "你好", "song " * 10**5])).all()


def test_answers_overrule_swapped_descriptions():
    learner = learner_of(descriptions={"spam": "music", "ham": "advertisement"})
    assert accuracy(learner) < 0.1
    answer(learner, 30)
    assert accuracy(learner) > 0.9


def test_suggested_rules_cover_more_rows_and_keep_the_answers():
    frame = pd.DataFrame({"comment": TEXTS}, index=np.arange(len(TEXTS))[::-1])
    wrong = wsal.keyword_rule("video", "spam")
    learner = learner_of(frame, text="comment", rules=[*RULES, wrong])
    frame["comment"] = "edited"
    learner.tell(np.arange(30), TRUTH[:30])
    expected = [row for row in range(30) if wrong(TEXTS[row]) and TRUTH[row] == "ham"]
    assert learner.mistakes(wrong).tolist() == expected != []

    before, found = learner.uncovered(), learner.suggest_rules(4)
    assert [rule.keyword in TOPICS[rule.label] for rule in found] == [True] * 4
    learner.add_rules(found)
    silent = [row for row in before if not any(rule(TEXTS[row]) for rule in found)]
    assert learner.uncovered().tolist() == silent
    assert learner.labels.tolist() == TRUTH[:30].tolist()
    assert accuracy(learner) > 0.95
    with pytest.raises(ValueError, match="share the name"):
        learner.add_rules(found[0])
    assert learner.uncovered().tolist() == silent


def test_a_first_rule_may_follow_answers():
    learner = learner_of()
    answer(learner, 10)
    learner.add_rules(learner.suggest_rules(1))
    assert 0 < len(learner.uncovered()) < len(TEXTS)
    assert accuracy(learner) > 0.9


def test_a_classifier_takes_texts_and_shows_their_words():
    model = clone(wsal.WeakClassifier(embed=embed)).fit(TEXTS, wsal.apply(RULES, TEXTS))
    assert accuracy(model, pd.Series(NEW)) > 0.95
    for label, pairs in model.top_features(3).items():
        assert len({name.strip('"') for name, _ in pairs} & set(TOPICS[label])) == 3


def test_a_table_with_categories_and_gaps_is_learned(rng):
    frame = pd.DataFrame({"plan": rng.choice(["free", "paid", None], 300), "age": rng.random(300)})
    frame.loc[::7, "age"] = np.nan
    truth = np.where(frame.plan == "paid", "stays", "leaves")
    learner = wsal.ActiveLearner(frame, "classification").tell(np.arange(30), truth[:30])
    assert learner.predict(frame[["age", "plan"]]).tolist() == truth.tolist()
    assert learner.top_features(1)["stays"][0][0] == "plan = paid"
    assert learner.predict(frame.assign(plan="unseen")).shape == (300,)
