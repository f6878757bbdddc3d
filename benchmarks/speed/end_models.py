"""The ring network, once and at 64 learning rates, against a torch loop and `torch.func.vmap`."""

import functools

import numpy as np

from benchmarks.speed import OURS, TORCH, Job

EPOCHS, BATCH_SIZE, MOMENTUM, WEIGHT_DECAY = 120, 32, 0.9, 1e-4
RATE, RATES = 0.01, np.geomspace(0.003, 0.03, 64)


def ring(scale, data):
    """The ring's features, the true model's soft labels, and a 2-8-1 network to start from."""
    from wsal_jax.datasets import RING_ACCURACY, make_ring

    rows, accuracy = make_ring(max(int(8000 * scale), 64)), np.asarray(RING_ACCURACY)
    signs = np.where(rows.votes < 0, 0, 2 * rows.votes - 1)
    positive = 1 / (1 + np.exp(-np.log(0.6 / 0.4) - signs @ np.log(accuracy / (1 - accuracy))))
    rng = np.random.default_rng(0)
    params = rng.normal(size=(2, 8)) / 2**0.5, np.zeros(8), rng.normal(size=(8, 1)) / 8**0.5, [0]
    arrays = rows.features, np.column_stack([1 - positive, positive]), *params
    return [np.asarray(array, np.float32) for array in arrays]


def ours(inputs, rates):
    import jax
    import optax

    import wsal_jax as wsal
    from wsal_jax.end_models import Layer, Plan, train

    features, soft_labels, *flat = inputs

    def loss(rate):
        options = {"momentum": MOMENTUM}
        plan = Plan(optax.sgd, rate, options, WEIGHT_DECAY, EPOCHS, BATCH_SIZE, patience=EPOCHS)
        params = Layer(*flat[:2]), Layer(*flat[2:])
        return train(jax.random.key(0), params, features, soft_labels, plan).loss

    if len(rates) == 1:
        return lambda: [float(loss(float(rates[0])))]
    return lambda: wsal.sweep(loss, {"rate": rates}).outputs


def torch_loop(inputs):
    import torch

    from reference_torch.descent import descend, shuffled_epochs
    from reference_torch.devices import default_device
    from reference_torch.end_models import network_losses

    torch.set_num_threads(1)  # more threads only slow down operations this small

    def run():
        features, soft_labels, *params = (torch.tensor(x, device=default_device()) for x in inputs)
        rows = (features, soft_labels), torch.ones_like(features[:, 0])
        optimizer = functools.partial(torch.optim.SGD, lr=RATE, momentum=MOMENTUM)
        epochs = shuffled_epochs(len(features), BATCH_SIZE, EPOCHS)
        options = {"weight_decay": WEIGHT_DECAY, "patience": EPOCHS}
        return [descend(network_losses, params, optimizer, rows, epochs, **options).best_loss]

    return run


def torch_vmap(inputs):
    """All rates at once: one model for each under `torch.func.vmap`, and one backward pass."""
    import torch

    from reference_torch.descent import shuffled_epochs
    from reference_torch.devices import default_device
    from reference_torch.end_models import network_losses

    def objective(params, features, soft_labels):
        penalty = WEIGHT_DECAY / 2 * sum(param.square().sum() for param in params)
        return network_losses(params, features, soft_labels).mean() + penalty

    objectives = torch.func.vmap(objective, (0, None, None))

    def run():
        features, soft_labels, *start = (torch.tensor(x, device=default_device()) for x in inputs)
        params = [
            param.expand(len(RATES), *param.shape).clone().requires_grad_() for param in start
        ]
        velocities = [torch.zeros_like(param) for param in params]
        rates, losses = torch.tensor(RATES).to(features), []
        for batches in shuffled_epochs(len(features), BATCH_SIZE, EPOCHS):
            for batch in batches:
                total = objectives(params, features[batch], soft_labels[batch]).sum()
                for param, velocity, grad in zip(
                    params, velocities, torch.autograd.grad(total, params), strict=True
                ):
                    velocity.mul_(MOMENTUM).add_(grad)
                    param.detach().addcmul_(
                        rates.view(-1, *[1] * (grad.ndim - 1)), velocity, value=-1
                    )
            with torch.no_grad():
                losses.append(objectives(params, features, soft_labels))
        return torch.stack(losses).amin(0).cpu().numpy()

    return run


def same_losses(inputs, first, second):
    return np.allclose(first, second, rtol=0.01)


JOBS = [
    Job(
        "ring network",
        ring,
        {OURS: functools.partial(ours, rates=[RATE]), TORCH: torch_loop},
        same_losses,
        {TORCH: 10},
    ),
    Job(
        "ring network, 64 rates",
        ring,
        {OURS: functools.partial(ours, rates=RATES), TORCH: torch_vmap},
        same_losses,
        {TORCH: 10},
    ),
]
