"""Regression fits, picks and rounds of labelling, against BayesianRidge, bmdal_reg and torch."""

import contextlib
import functools
import io

import numpy as np

from benchmarks.speed import OURS, PURE, TORCH, Job

N_PICKS, N_START, NOISE = 256, 8, 0.5
PICKS = {  # The peers are exact throughout.
    "max_variance": "largest variance",
    "variance_reduction": "variance reduction on shortlists",
    "lcmd": "LCMD on a sample",
    "exact lcmd": "exact LCMD",
}
BMDAL_NAMES = {"max_variance": "maxdet", "variance_reduction": "bait", "lcmd": "lcmd"}


def linear_rows(scale, data, n_rows, width):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(max(int(n_rows * scale), 600), width))
    noise = rng.normal(0, NOISE, len(features))
    return features, features @ rng.normal(size=width) / width**0.5 + noise


def our_fit(rows):
    from wsal_jax import BayesianRegressor

    return lambda: BayesianRegressor().fit(*rows).coef_


def pure_fit(rows):
    """In float32, as is the torch reference; the class and BayesianRidge compute in float64."""
    from wsal_jax import blr

    return lambda: np.asarray(blr.fit(*rows).coef)


def torch_fit(rows):
    from reference_torch.blr import averaged_posterior

    arrays = *rows, np.linspace(-10, 10, 40)
    return lambda: averaged_posterior(*map(on_torch_device, arrays))[0].cpu().numpy()


def on_torch_device(array):
    import torch

    from reference_torch.devices import default_device

    return torch.tensor(array, dtype=torch.float32, device=default_device())


def ridge_fit(rows):
    from sklearn.linear_model import BayesianRidge

    return lambda: BayesianRidge().fit(*rows).coef_


def started(rows, **settings):
    from wsal_jax import ActiveLearner

    learner = ActiveLearner(rows[0], "regression", **settings)
    return learner.tell(np.arange(N_START), rows[1][:N_START])


def rule_of(strategy):
    from wsal_jax import active

    return active.LCMD(exact=True) if strategy == "exact lcmd" else strategy


def our_picks(rows, strategy):
    import wsal_jax.estimators.regression_task  # noqa: F401

    return lambda: started(rows, strategy=rule_of(strategy), basis="linear").ask(N_PICKS)


def pure_picks(rows, strategy):
    import jax

    from wsal_jax import active, joint

    def call():
        model, key = joint.Regressor("linear"), jax.random.key(0)
        state = model.prepare(jax.numpy.asarray(rows[0]))
        state = model.update(state, np.arange(N_START), rows[1][:N_START])
        return np.asarray(active.select(key, model, state, rule_of(strategy), N_PICKS))

    return call


def torch_picks(rows, strategy):
    """It scores the whole pool afresh for each pick."""
    from reference_torch import active

    def call():
        pool, width = on_torch_device(rows[0]), rows[0].shape[1]
        precision = on_torch_device(NOISE**2 * width * np.eye(width))
        score = getattr(active, strategy)
        return np.array(active.select(score, pool, [*range(N_START)], precision, N_PICKS))

    return call


def bmdal_picks(rows, strategy):
    """Forward selection on the linear kernel, in float32 as ours is, from the same first rows."""
    np.Inf = np.inf  # noqa: NPY201 (bmdal_reg still uses the name that NumPy 2 removed)
    import torch
    from bmdal_reg.bmdal.algorithms import select_batch
    from bmdal_reg.bmdal.feature_data import TensorFeatureData

    def call():
        features = torch.tensor(rows[0], dtype=torch.float32) / rows[0].shape[1] ** 0.5
        data = {"train": features[:N_START], "pool": features[N_START:]}
        data = {name: TensorFeatureData(part) for name, part in data.items()}
        transforms = [] if strategy == "lcmd" else [("train", [NOISE, None])]
        options = {"maxdet_sigma": NOISE, "bait_sigma": NOISE, "overselection_factor": 1.0}
        with contextlib.redirect_stdout(io.StringIO()):
            picks, _ = select_batch(
                N_PICKS,
                [None],  # one model, which the linear kernel does not use
                data,
                None,
                "linear",
                transforms,
                BMDAL_NAMES[strategy],
                sel_with_train=strategy == "lcmd",
                allow_float64=False,
                **options,
            )
        return picks.numpy() + N_START

    return call


def our_rounds(rows, refit=False):
    """Picks are exact. One pass serves 64 rounds, and the fit is made when a prediction is due."""
    import wsal_jax.estimators.regression_task  # noqa: F401

    def call():
        learner = started(rows, strategy="max_variance", basis="linear")
        for _ in range(N_PICKS):
            asked = learner.ask(1)
            learner.tell(asked, rows[1][asked])
            if refit:
                learner.predict(rows[0][:1])
        learner.predict(rows[0][:1])
        return learner.labelled[N_START:]

    return call


def ridge_rounds(rows):
    from sklearn.linear_model import BayesianRidge

    def call():
        (features, targets), labelled = rows, [*range(N_START)]
        for _ in range(N_PICKS):
            model = BayesianRidge().fit(features[labelled], targets[labelled])
            std = model.predict(features, return_std=True)[1]
            std[labelled] = -1
            labelled.append(std.argmax())
        return np.array(labelled[N_START:])

    return call


def our_default_job(rows):
    """The learner is built, asks ten rounds of five, and labels the whole pool."""
    import wsal_jax.estimators.regression_task  # noqa: F401

    def call():
        learner = started(rows)
        for _ in range(10):
            asked = learner.ask(5)
            learner.tell(asked, rows[1][asked])
        return learner.pool_labels()

    return call


def diabetes(scale, data):
    from benchmarks.regression import diabetes_split

    rows, rng = diabetes_split()[0], np.random.default_rng(0)
    starts = [rng.choice(len(rows[0]), 3, replace=False) for _ in range(max(int(1000 * scale), 2))]
    return [part.astype(np.float32) for part in rows], np.array(starts)


def our_seeds(inputs):
    import jax

    from wsal_jax import active

    def error(start):
        settings = {"strategy": "max_variance", "basis": "linear", "robust": None, "fence": None}
        return active.simulate(jax.random.key(0), *inputs[0], start=start, **settings).mae[-1]

    errors = jax.jit(jax.vmap(error))
    return lambda: np.asarray(errors(inputs[1]))


def as_informative(rows, ours, theirs):
    """Near-ties break differently, so compare the mean variance that each set of picks leaves."""

    def variance(picks):
        picked = rows[0][picks]
        return np.trace(np.linalg.inv(picked.T @ picked + np.eye(picked.shape[1])))

    is_whole = len(set(ours)) == len(set(theirs)) == N_PICKS
    return is_whole and variance(ours) < 1.1 * variance(theirs)


def as_close(rows, ours, theirs):
    """LCMD's own aim: the mean squared distance from a row to its nearest pick."""

    def distance(picks):
        sample, picked = rows[0][:5000], rows[0][picks]
        squares = np.sum(picked**2, axis=1)[None] - 2 * sample @ picked.T
        return np.mean(squares.min(axis=1) + np.sum(sample**2, axis=1))

    is_whole = len(set(ours)) == len(set(theirs)) == N_PICKS
    return is_whole and distance(ours) < 1.01 * distance(theirs)


def beats_the_mean(rows, ours, theirs):
    return np.mean((ours - rows[1]) ** 2) < 0.8 * rows[1].var() and np.allclose(ours, theirs)


pool = functools.partial(linear_rows, n_rows=50_000, width=64)

JOBS = [
    Job(
        "regression fit, 200k x 128",
        functools.partial(linear_rows, n_rows=200_000, width=128),
        {OURS: our_fit, PURE: pure_fit, TORCH: torch_fit, "BayesianRidge": ridge_fit},
        lambda rows, ours, theirs: np.allclose(ours, theirs, atol=0.01),
        {"BayesianRidge": 10},
    ),
    *(
        Job(
            f"regression picks, {title}, 256 of 50k x 64",
            pool,
            {
                OURS: functools.partial(our_picks, strategy=strategy),
                PURE: functools.partial(pure_picks, strategy=strategy),
                TORCH: functools.partial(torch_picks, strategy=strategy.split()[-1]),
                "bmdal_reg": functools.partial(bmdal_picks, strategy=strategy.split()[-1]),
            },
            as_close if "lcmd" in strategy else as_informative,
            {} if strategy == "exact lcmd" else {"bmdal_reg": 3},
        )
        for strategy, title in PICKS.items()
    ),
    Job(
        "regression rounds, 256 on 50k x 64",
        pool,
        {OURS: our_rounds, "BayesianRidge": ridge_rounds},
        as_informative,
        {"BayesianRidge": 40},
    ),
    Job(
        "regression rounds, each with a prediction",
        pool,
        {OURS: functools.partial(our_rounds, refit=True), "BayesianRidge": ridge_rounds},
        as_informative,
    ),
    Job(
        "regression loop on diabetes, 1000 seeds",
        diabetes,
        {OURS: our_seeds},
        lambda inputs, ours, theirs: 0.14 < np.mean(ours) < 0.17 and np.allclose(ours, theirs),
    ),
    Job(
        "regression learner, set-up, ten rounds and all labels, 100k x 16",
        functools.partial(linear_rows, n_rows=100_000, width=16),
        {OURS: our_default_job},
        beats_the_mean,
    ),
]
