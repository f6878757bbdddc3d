"""The label models against their plain torch twins."""

import functools

import jax
import numpy as np
import optax
import pytest
import torch

from reference_torch import label_models as reference
from reference_torch.label_models_auto import auto_posterior
from tests.label_models.sources import coin, dependent_rules, draw, rule
from wsal_jax import LabelModel
from wsal_jax import label_models as lm
from wsal_jax._core.descent import Plan

K, PRIOR = 3, [0.5, 0.3, 0.2]
CHOOSERS = [coin(0.8, right, K) for right in (0.7, 0.75, 0.8, 0.85)]
VOTES, LABELS, _ = draw([*CHOOSERS, rule(1, 0.5, 0.05, K)], PRIOR, 600)
WEIGHTS = np.random.default_rng(0).uniform(0.9, 1.1, len(VOTES))
EXACT = {"tol": 0.0, "max_steps": 120}


def our_posterior(parity, method, votes=VOTES, weights=WEIGHTS):
    fit = lm.fit(method, votes, K, weights=parity.jax(weights))
    return fit, lm.posterior(fit.tables, votes)


def test_one_coin_values_and_gradients(parity, rng):
    rates, prior = rng.uniform(0.2, 0.9, (2, 5)), np.array([0.5, 0.3, 0.2])

    def ours(rates):
        tables = lm.one_coin(*rates, parity.jax(prior))
        return lm.log_likelihood(tables, VOTES).mean(), lm.log_joint(tables, VOTES)

    slope, joint = jax.jit(jax.grad(ours, has_aux=True))(parity.jax(rates))
    point, given = parity.torch(rates).requires_grad_(), (parity.torch(prior), parity.torch(VOTES))
    table = reference.one_coin(*point, K)
    reference.log_likelihood(table, *given).mean().backward()
    parity.close(joint, reference.log_joint(table, *given))
    parity.close(slope, point.grad)
    vote = lm.majority_vote(VOTES, K, parity.jax(prior))
    parity.close(vote, reference.majority_vote(*given[::-1]))


@pytest.mark.parametrize(
    ("method", "step"),
    [
        (lm.OneCoin(**EXACT), reference.one_coin_step),
        (lm.DawidSkene(**EXACT), reference.dawid_skene_step),
        (
            lm.DawidSkene(silence=True, **EXACT),
            functools.partial(reference.dawid_skene_step, silence=True),
        ),
    ],
    ids=["one coin", "Dawid-Skene", "with silence"],
)
def test_whole_fits(parity, method, step):
    expected = reference.em(step, parity.torch(VOTES), parity.torch(WEIGHTS), K, 150)
    parity.close(our_posterior(parity, method)[1], expected)


def test_triplet_accuracies(parity):
    expected = reference.triplet_accuracy(parity.torch(VOTES), parity.torch(WEIGHTS), K)
    parity.close(our_posterior(parity, lm.Triplet())[0].accuracy, expected)


def sources_that(kind):
    votes, rng = VOTES.copy(), np.random.default_rng(0)
    if kind == "share errors":
        votes[:150, :4] = rng.integers(K, size=(150, 2)).repeat(2, axis=1)
    if kind == "copy":
        votes[:, 4] = np.where(rng.random(600) < 0.03, 0, votes[:, 0])
    if kind == "are judges":
        votes = draw([coin(1, right, K) for right in (0.5, 0.6, 0.7, 0.8, 0.9)], PRIOR, 600).votes
        votes[:, 0], votes[:200, 1] = 2, 0
    if kind == "are dependent rules":
        votes = dependent_rules(600)[0]
    if kind == "vote one class":
        votes = draw([rule(1, rate, 0.05, K) for rate in np.arange(4, 9) / 10], PRIOR, 600).votes
    return votes


KINDS = ["are independent", "share errors", "copy", "are judges", "are dependent rules"]


@pytest.mark.parametrize(("kind", "n_labels"), [*((k, 40) for k in KINDS), ("vote one class", 0)])
def test_the_default(parity, kind, n_labels):
    votes, gold = sources_that(kind), np.where(np.arange(600) < n_labels, LABELS, -1)
    method = lm.Auto(tol=0.0, max_steps=400)
    fit = lm.fit(method, votes, K, weights=parity.jax(WEIGHTS), gold=gold)
    tol = 3 * np.finfo(parity.dtype).eps
    expected = auto_posterior(parity.torch(votes), K, *map(parity.torch, (gold, WEIGHTS)), tol)
    parity.close(lm.posterior(fit.tables, votes), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_the_class_agrees_at_the_tolerances_that_ship(kind):
    votes, gold = sources_that(kind), np.where(np.arange(600) < 40, LABELS, -1)
    ours = LabelModel(classes=range(K)).fit(votes, gold).predict_proba(votes)
    expected = auto_posterior(torch.tensor(votes), K, torch.tensor(gold))
    np.testing.assert_allclose(ours, expected, atol=0.01)


def test_the_trajectory_of_descent(parity, rng):
    logits, prior = rng.normal(size=(2, 5)), np.array([0.5, 0.3, 0.2])
    plan = Plan(optax.sgd, 0.5, {"momentum": 0.9}, epochs=8, batch_size=None)
    given = {"start": lm.CoinLogits(*parity.jax(logits)), "class_prior": parity.jax(prior)}
    ours = lm.train_one_coin(jax.random.key(0), VOTES, K, plan, **given)
    expected = reference.train_one_coin(
        list(parity.torch(logits)),
        parity.torch(VOTES),
        parity.torch(prior),
        functools.partial(torch.optim.SGD, lr=0.5, momentum=0.9),
        [[torch.arange(len(VOTES))]] * 8,
    )
    parity.close(ours.train_losses, np.array(expected.train_losses))
    parity.close(ours.params.accuracy, expected.params[1])
