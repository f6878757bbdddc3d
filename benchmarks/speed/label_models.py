"""Fitting a label model and predicting with it, beside Snorkel, crowd-kit and torch."""

import functools
from typing import NamedTuple

import numpy as np

import wsal_jax as wsal
from benchmarks.speed import OURS, PURE, TORCH, Job
from wsal_jax.datasets import make_ring, make_votes

RING_PRIOR = (0.4, 0.6)
RING_EPOCHS = 80


class Labelled(NamedTuple):
    votes: np.ndarray
    labels: np.ndarray
    n_classes: int


def ring(scale, data):
    rows = make_ring(max(int(8000 * scale), 500))
    return Labelled(rows.votes, rows.labels, 2)


def real(scale, data, name):
    with np.load(data / "votes" / f"{name}.npz") as arrays:
        votes, labels = arrays["votes"], arrays["labels"]
    rows = np.arange(max(int(len(votes) * scale), 500)) % len(votes)
    return Labelled(votes[rows], labels[rows], int(labels.max()) + 1)


def simulated(scale, data, n_rows, n_sources, n_classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=max(int(n_rows * scale), 500))
    rates = rng.uniform(0.05, 0.5, n_sources), rng.uniform(0.6, 0.9, n_sources)
    return Labelled(make_votes(labels, *rates, n_classes=n_classes), labels, n_classes)


def ours(rows):
    model = wsal.LabelModel(classes=range(rows.n_classes))
    return lambda: model.fit(rows.votes).predict_proba(rows.votes)


def pure(rows):
    from wsal_jax import label_models

    def run():
        fit = label_models.fit(label_models.Auto(), rows.votes, rows.n_classes)
        return np.asarray(label_models.posterior(fit.tables, rows.votes))

    return run


def torch_reference(rows):
    import torch

    from reference_torch.devices import default_device
    from reference_torch.label_models_auto import auto_posterior

    def run():
        votes = torch.tensor(rows.votes, device=default_device())
        return auto_posterior(votes, rows.n_classes).cpu().numpy()

    return run


def snorkel(rows, n_epochs=100):
    """By default with its own default number of epochs."""
    from snorkel.labeling.model import LabelModel

    def run():
        model = LabelModel(rows.n_classes, verbose=False)
        model.fit(rows.votes, n_epochs=n_epochs, seed=0, progress_bar=False)
        return model.predict_proba(rows.votes)

    return run


def crowdkit(rows):
    """With its default stopping rule. Making its long table is not timed."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    tasks, workers = np.nonzero(rows.votes >= 0)
    table = pd.DataFrame({"task": tasks, "worker": workers, "label": rows.votes[tasks, workers]})
    every = {"index": range(len(rows.votes)), "columns": range(rows.n_classes), "fill_value": 0}
    return lambda: DawidSkene().fit_predict_proba(table).reindex(**every).to_numpy()


def no_less_accurate(rows, ours, theirs):
    """The models differ, so the answers do: ours must not buy its speed with accuracy."""
    covered = (rows.votes >= 0).any(axis=1)
    right = [np.mean((answer.argmax(axis=1) == rows.labels)[covered]) for answer in (ours, theirs)]
    return right[0] > right[1] - 0.03


def our_coin(rows):
    model = wsal.LabelModel("one_coin", abstain=-1, class_prior=RING_PRIOR)
    return lambda: np.column_stack(
        [(rows.votes >= 0).mean(axis=0), model.fit(rows.votes).accuracy_]
    )


def torch_coin(rows):
    """80 epochs of batch 32: 20,000 steps at the usual size."""
    import torch

    from reference_torch.descent import shuffled_epochs
    from reference_torch.devices import default_device
    from reference_torch.label_models import train_one_coin

    device = default_device()
    votes = torch.tensor(rows.votes, device=device).long()
    prior = torch.tensor(RING_PRIOR, device=device)
    start = [torch.full(votes.shape[1:], logit, device=device) for logit in (0.0, 1.0)]

    def run():
        epochs = shuffled_epochs(len(votes), 32, RING_EPOCHS)
        sgd = functools.partial(torch.optim.SGD, lr=0.05)
        found = train_one_coin(start, votes, prior, sgd, epochs, patience=RING_EPOCHS)
        return torch.stack(found.params, dim=1).sigmoid().cpu().numpy()

    return run


def as_likely(rows, ours, theirs):
    from wsal_jax import label_models

    def likelihood(rates):
        tables = label_models.one_coin(*rates.T, np.array(RING_PRIOR))
        return float(label_models.log_likelihood(tables, rows.votes).mean())

    return likelihood(ours) > likelihood(theirs) - 1e-4


def job(name, inputs, peers=("snorkel", "crowd-kit"), **options):
    known = {"snorkel": (snorkel, 10), "crowd-kit": (crowdkit, 5)}
    own = {OURS: ours, PURE: pure, TORCH: torch_reference}
    contenders = own | {peer: known[peer][0] for peer in peers}
    targets = {peer: known[peer][1] for peer in peers}
    return Job(f"label model, {name}", inputs, contenders, no_less_accurate, targets, **options)


JOBS = [
    job("2k x 10", functools.partial(simulated, n_rows=2000, n_sources=10, n_classes=2)),
    job("8k x 5", ring),
    job("census", functools.partial(real, name="census"), needs_data=True),
    job("semeval", functools.partial(real, name="semeval"), needs_data=True),
    job(
        "1M x 50",
        functools.partial(simulated, n_rows=1_000_000, n_sources=50, n_classes=2),
        peers=["snorkel"],
    ),
    job(
        "10M x 10",
        functools.partial(simulated, n_rows=10_000_000, n_sources=10, n_classes=2),
        peers=["snorkel"],
    ),
    job(
        "300k x 20, 3 classes",
        functools.partial(simulated, n_rows=300_000, n_sources=20, n_classes=3),
    ),
    job(
        "200k x 100, 10 classes",
        functools.partial(simulated, n_rows=200_000, n_sources=100, n_classes=10),
    ),
    Job(
        "ring label model: EM against 20,000 steps of SGD",
        ring,
        {OURS: our_coin, TORCH: torch_coin},
        as_likely,
        {TORCH: 1000},
    ),
]
