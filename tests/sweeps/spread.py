"""The work that test_devices.py runs on one device, on four, and in two processes.

Run as `python -m tests.sweeps.spread OUT DEVICES [PROCESS PORT]`.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import wsal_jax as wsal
from wsal_jax import active, blr, joint, label_models
from wsal_jax.sweeps import gather_rows, shard_rows

N_ROWS, FIRST_PROCESS_ROWS = 1003, 350  # neither divides evenly


def swept():
    ring = wsal.datasets.make_ring(N_ROWS)
    gaps, shared_key = np.where(np.arange(N_ROWS) % 9, ring.labels, np.nan), jax.random.key(1)

    def evidence(noise, key):
        jitter = jax.random.normal(key, (N_ROWS,)) + jax.random.normal(shared_key, (N_ROWS,))
        noisy = jnp.nan_to_num(gaps) + jitter
        return blr.fit(ring.features, noisy, blr.Prior(cov=1.0, noise=noise)).log_evidence

    return wsal.sweep(evidence, {"noise": [0.5, 1.0, 2.0]}, seeds=3, devices=jax.devices()).outputs


def results(own_rows=slice(None), spread=True):
    ring = wsal.datasets.make_ring(N_ROWS)
    targets = ring.features @ [1, -2] + ring.labels
    rows = [array[own_rows] for array in (ring.votes, ring.features, targets, np.arange(N_ROWS))]
    rows, weights = shard_rows(rows) if spread else (rows, np.ones(N_ROWS))
    votes, features, targets, numbers = rows

    labelling = label_models.fit(label_models.Auto(), votes, 2, weights=weights)
    model = blr.fit_model(features, targets, weights=weights)
    key, learner = jax.random.key(0), joint.Regressor(blr.Linear())
    state = learner.init(key, features, weights=weights)
    picks = active.select(key, learner, state, "max_variance", size=5)
    by_row = {
        "soft_labels": label_models.posterior(labelling.tables, votes),
        "std": model.predict(features).std,
    }

    return (gather_rows(by_row, weights) if spread else by_row) | {
        "accuracy": labelling.accuracy,
        "coef": model.posterior.coef,
        "picks": jnp.take(numbers, picks),
        "sweep": swept(),
        "devices": len(weights.devices()) if spread else 1,
    }


def main(out, n_devices, process=None, port=None):
    jax.config.update("jax_num_cpu_devices", int(n_devices))
    jax.config.update("jax_enable_x64", True)
    if process:
        address = f"127.0.0.1:{port}"
        options = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
        jax.distributed.initialize(address, 2, int(process), **options)
        own_rows = [slice(FIRST_PROCESS_ROWS), slice(FIRST_PROCESS_ROWS, None)][int(process)]
        np.savez(out, **results(own_rows))
    else:
        np.savez(out, sweep=swept())


if __name__ == "__main__":
    main(*sys.argv[1:])
