import dataclasses
import functools

import chex
import equinox as eqx
import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
import torch
from scipy import special
from sklearn.linear_model import LogisticRegression

from reference_torch import descent as reference_descent
from reference_torch import end_models as reference
from reference_torch.end_models import network_losses
from wsal_jax import end_models
from wsal_jax._core.descent import reshuffle, shuffle
from wsal_jax.end_models import Plan, init_linear, init_mlp, train

KEY = jax.random.key(0)
PLAN = Plan(
    optimizer=optax.sgd, learning_rate=0.3, options={"momentum": 0.9}, epochs=30, batch_size=16
)


@pytest.fixture(scope="module")
def rows():
    features = np.random.default_rng(0).normal(size=(100, 2))
    return features, special.softmax(features @ [[2, 0, -1], [0, 1, -1]], axis=1)


def test_every_row_comes_once_an_epoch_in_a_new_minibatch():
    shuffled = shuffle(KEY, 100, 16)
    first, second = (np.asarray(reshuffle(KEY, epoch, shuffled)) for epoch in (0, 1))
    assert sorted(first.flat) == sorted(second.flat) == list(range(112))
    assert not {frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}


def test_lbfgs_reaches_scikit_learns_penalised_optimum(rows, rng, x64):
    (features, soft), weights = rows, rng.random(100)
    plan = Plan(optimizer=optax.lbfgs(), weight_decay=0.1, batch_size=None, min_delta=1e-15)
    fit = train(KEY, init_linear(KEY, 2, 3, float), features, soft, plan, weights=weights)
    oracle = LogisticRegression(alpha=0.1 * weights.sum(), fit_intercept=False, tol=1e-12).fit(
        np.repeat(np.column_stack([features, np.ones(100)]), 3, axis=0),
        np.tile(range(3), 100),
        (soft * weights[:, None]).ravel(),
    )
    assert fit.status.converged
    np.testing.assert_allclose(fit.params[0].weights, oracle.coef_.T[:2], atol=1e-6)


def test_early_stopping_keeps_the_best_checkpoint(rows):
    features, soft = rows
    validation = features, soft[:, ::-1]  # training can only make these worse
    plan = dataclasses.replace(PLAN, learning_rate=0.01, patience=3)
    fit = train(KEY, init_linear(KEY, 2, 3), features, soft, plan, validation=validation)
    assert fit.status.converged
    assert fit.status.steps == np.argmin(fit.validation_losses) + 4
    at_checkpoint = end_models.soft_label_loss(
        end_models.forward(fit.params, features), validation[1]
    )
    assert at_checkpoint == pytest.approx(fit.validation_losses.min())
    assert fit.loss < fit.validation_losses[-1]


def test_a_paused_run_ends_where_an_unbroken_one_does(rows):
    params = init_linear(KEY, 2, 3)
    run = end_models.start_training(KEY, params, PLAN)
    for until in (4, 4, 9):
        run = end_models.continue_training(run, *rows, PLAN, until=until)
        assert run.status.steps == until
    run = end_models.continue_training(run, *rows, PLAN, until=99)
    whole = train(KEY, params, *rows, PLAN)
    chex.assert_trees_all_close((run.params, run.status), (whole.params, whole.status), atol=1e-6)


def test_divergence_is_reported_and_leaves_finite_parameters(rows):
    plan = dataclasses.replace(PLAN, learning_rate=1e6, weight_decay=1.0)
    fit = train(KEY, init_linear(KEY, 2, 3), *rows, plan)
    assert fit.status.diverged
    assert not fit.status.converged
    assert np.isnan(fit.loss)
    chex.assert_tree_all_finite(fit.params)


def flax_model():
    model = nn.Dense(3)
    return model.init(KEY, np.zeros((1, 2))), model.apply


def equinox_model():
    params, rest = eqx.partition(eqx.nn.MLP(2, 3, 8, 1, key=KEY), eqx.is_array)
    return params, lambda params, features: jax.vmap(eqx.combine(params, rest))(features)


@pytest.mark.parametrize("build", [flax_model, equinox_model])
def test_a_users_own_model_learns_the_soft_labels(rows, build):
    params, apply = build()
    fit = train(KEY, params, *rows, PLAN, apply=apply)
    learned = end_models.predict_proba(fit.params, rows[0], apply=apply)
    assert np.abs(learned - rows[1]).mean() < 0.02


def test_flags_a_schedule_and_a_name_give_the_ready_made_optimizers_run(rows):
    schedule, params = optax.linear_schedule(0.3, 0.0, 20), init_linear(KEY, 2, 3)
    plan = Plan("sgd", schedule, {"momentum": 0.9, "nesterov": True}, epochs=3)
    assert dataclasses.replace(plan, epochs=1).options == {"momentum": 0.9, "nesterov": True}
    assert 0.9 in jax.tree.leaves(plan)
    ready = Plan(optax.sgd(schedule, 0.9, nesterov=True), epochs=3)
    ours, expected = (train(KEY, params, *rows, one).params for one in (plan, ready))
    chex.assert_trees_all_close(ours, expected, rtol=1e-5)


def test_a_custom_loss_on_pytrees_with_dropout_finds_its_ridge_solution(rows):
    """Dropping inputs at the rate of one half adds the diagonal of X'X to least squares."""
    features, targets = rows[0], rows[0] @ [2, -1]

    def apply(params, inputs, key):
        x = jax.numpy.stack([inputs["first"], inputs["second"]], axis=1)
        return (x if key is None else 2 * x * jax.random.bernoulli(key, 0.5, x.shape)) @ params

    inputs = {"first": features[:, 0], "second": features[:, 1]}
    plan = Plan("sgd", 0.01, batch_size=None, epochs=600, patience=600)
    fit = train(KEY, np.zeros(2), inputs, targets, plan, apply=apply, loss=optax.squared_error)
    gram = features.T @ features
    ridge = np.linalg.solve(gram + np.diag(np.diag(gram)), features.T @ targets)
    np.testing.assert_allclose(fit.last_params, ridge, atol=0.08)
    without_dropout = np.mean((features @ fit.params - targets) ** 2)
    np.testing.assert_allclose(fit.best_loss, without_dropout, rtol=1e-4)


def test_the_reference_trains_a_torch_module_on_numpy_rows(rows):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Dropout(0.01))
    run = reference.train(model, *rows, validation=rows, batch_size=16)
    logits = model(torch.tensor(rows[0], dtype=torch.float32)).detach()
    assert np.abs(logits.softmax(1).numpy() - rows[1]).mean() < 0.03
    assert float(reference.soft_label_loss(logits, rows[1])) == pytest.approx(run.best_loss)


def test_bad_arguments_are_named(rows):
    params = init_linear(KEY, 2, 3)
    with pytest.raises(ValueError, match="100 rows of features but 99"):
        train(KEY, params, rows[0], rows[1][:99])
    with pytest.raises(ValueError, match="one entry for each row"):
        train(KEY, params, [rows[0], rows[0][:99]], rows[1])
    with pytest.raises(ValueError, match="not their mean"):
        train(KEY, params, *rows, loss=end_models.soft_label_loss)
    with pytest.raises(ValueError, match="no optimizer 'adma'"):
        Plan("adma")
    with pytest.raises(ValueError, match="would ignore learning_rate"):
        train(KEY, params, *rows, Plan(optimizer=optax.sgd(0.1), learning_rate=0.2))
    with pytest.raises(ValueError, match=r"weights need shape \(100,\)"):
        train(KEY, params, *rows, weights=np.ones((100, 1)))
    with pytest.raises(ValueError, match="epochs and batch_size must be at least 1"):
        train(KEY, params, *rows, Plan(epochs=0))


@pytest.mark.parametrize(
    ("plan", "make_optimizer"),
    [
        (
            dataclasses.replace(PLAN, learning_rate=0.05),
            functools.partial(torch.optim.SGD, lr=0.05, momentum=0.9),
        ),
        (Plan(epochs=30, batch_size=16), functools.partial(torch.optim.Adam, lr=0.01)),
    ],
    ids=["sgd", "adam"],
)
def test_parity_of_the_whole_trajectory(rows, rng, parity, plan, make_optimizer):
    stopping = {"weight_decay": 0.01, "patience": 2, "min_delta": 3e-3}
    features, soft, weights = *rows, rng.random(100)
    held_out = features[:20], soft[:20]
    params = init_mlp(KEY, 2, 3, (5,), parity.dtype)
    fit = train(
        KEY,
        params,
        *map(parity.jax, rows),
        dataclasses.replace(plan, **stopping),
        weights=parity.jax(weights),
        validation=tuple(map(parity.jax, held_out)),
    )
    orders = (np.asarray(reshuffle(KEY, epoch, shuffle(KEY, 100, 16))) for epoch in range(30))
    expected = reference_descent.descend(
        network_losses,
        [parity.torch(leaf) for leaf in jax.tree.leaves(params)],
        make_optimizer,
        ([parity.torch(array) for array in rows], parity.torch(weights)),
        ([parity.torch(batch[batch < 100]) for batch in order] for order in orders),
        ([parity.torch(array) for array in held_out], parity.torch(np.ones(20))),
        **stopping,
    )
    assert 2 < fit.status.steps == len(expected.train_losses) < 30
    parity.close(fit.train_losses[: fit.status.steps], np.array(expected.train_losses))
    parity.close(fit.validation_losses[: fit.status.steps], np.array(expected.validation_losses))
    for ours, theirs in zip(jax.tree.leaves(fit.params), expected.params, strict=True):
        parity.close(ours, theirs)
