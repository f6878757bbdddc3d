"""How far each main kernel is from what this machine could do.

The floor is the larger of two times: reading the input once at the measured bandwidth, and doing
the operations that the mathematics needs at the measured rate of a large matrix product.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.measure import measure_call
from wsal_jax import active, blr, end_models, joint, label_models
from wsal_jax._core import jit
from wsal_jax._host.execution import one_blas_thread
from wsal_jax.datasets import make_votes

NEEDS_DATA = False
KEY = jax.random.key(0)


class Kernel(NamedTuple):
    name: str
    call: Callable[[], Any]
    rows: jax.Array
    operations: float


def kernels(scale: float) -> Iterator[Kernel]:
    rng = np.random.default_rng(0)

    def normal(n_rows: int, width: int) -> jax.Array:
        return jnp.asarray(rng.standard_normal((int(n_rows * scale), width), np.float32))

    votes = jnp.asarray(make_votes(rng.integers(2, size=int(1e6 * scale)), [0.3] * 50, 0.7))
    tables = label_models.one_coin(jnp.full(50, 0.3), jnp.full(50, 0.7), jnp.full(2, 0.5))
    yield Kernel(
        "label posterior, 1M x 50",
        lambda: label_models.posterior(tables, votes),
        votes,
        2 * votes.size,
    )

    rows = normal(200_000, 128)
    targets = rows[:, 0] + normal(200_000, 1)[:, 0]
    yield Kernel(
        "regression summary, 200k x 128",
        lambda: blr.summarize(rows, targets),
        rows,
        128 * rows.size,  # half of the cross-products, by symmetry
    )
    posterior = blr.fit(rows, targets)
    yield Kernel(
        "predictive variance, 200k x 128",
        lambda: blr.predict(posterior, rows),
        rows,
        128 * rows.size,  # the factor is triangular
    )

    pool, known = normal(50_000, 64), jnp.arange(8)
    model = joint.Regressor(blr.Linear())
    state = model.update(model.init(KEY, pool), known, pool[:8, 0])
    yield Kernel(
        "256 picks by variance, 50k x 64",
        lambda: active.select(KEY, model, state, active.MaxVariance(), 256),
        pool,
        256 * 2 * pool.size,  # a rank-one update of every row's variance for each pick
    )

    wide = normal(100_000, 256)
    classifier, first = joint.Classifier(4), jnp.arange(4)
    answered = classifier.update(classifier.init(KEY, wide), first, first)
    yield Kernel(
        "class probabilities, 100k x 256",
        lambda: classifier.predict(answered, wide),
        wide,
        2 * 4 * wide.size,
    )

    params, soft_labels = end_models.init_mlp(KEY, 256, 4, (128,)), jax.nn.softmax(wide[:, :4])
    plan = end_models.Plan(epochs=1, batch_size=256)
    yield Kernel(
        "an epoch of a 256-128-4 network, 100k rows",
        lambda: end_models.train(KEY, params, wide, soft_labels, plan).params,
        wide,
        3 * 2 * 128 * wide.size,  # forward, the weights' gradient, and the checkpoint's loss
    )


def main(data: Path | None, toy: bool = False) -> None:
    def seconds(call: Callable[[], Any]) -> float:
        with one_blas_thread():
            return measure_call(lambda: jax.block_until_ready(call()), 0 if toy else 1).warm

    side = 64 if toy else 2048
    square, tall, product = jnp.ones((side, side)), jnp.ones((32 * side, side)), jit(jnp.dot)
    # The quicker of two ways to read an array once.
    reads = lambda: product(tall, square[:, :4]), np.asarray(tall).max
    bandwidth = tall.nbytes / min(map(seconds, reads))
    peak = 2 * side**3 / seconds(lambda: product(square, square))
    print(f"{bandwidth / 1e9:.0f} GB/s and {peak / 1e9:.0f} GFLOP/s in float32\n")
    print("| kernel | ms | floor ms | bound by | times the floor |\n|---|--:|--:|---|--:|")
    for kernel in kernels(0.006 if toy else 1):
        floors = {"memory": kernel.rows.nbytes / bandwidth, "arithmetic": kernel.operations / peak}
        bound, taken = max(floors, key=floors.get), seconds(kernel.call)
        times = f"{taken * 1e3:.1f} | {floors[bound] * 1e3:.1f}"
        print(f"| {kernel.name} | {times} | {bound} | {taken / floors[bound]:.1f} |")
