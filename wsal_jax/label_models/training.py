"""The one-coin model by gradient descent, with any optax optimizer."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from wsal_jax._core import jit, lane, pytree
from wsal_jax._core.descent import Plan, Rows, Training, descend, start_training
from wsal_jax.label_models.classic import one_coin
from wsal_jax.label_models.restarts import best_oriented, random_accuracies
from wsal_jax.label_models.tables import Tables, log_likelihood
from wsal_jax.label_models.votes import VoteBatch, VoteList, float_type

DEFAULT_PLAN = Plan(learning_rate=0.05, batch_size=None, epochs=500, min_delta=1e-7)


@pytree
class CoinLogits:
    """The free parameters of the one-coin model. `prior` is None if the class prior is given."""

    coverage: Float[Array, " sources"]
    accuracy: Float[Array, " sources"]
    prior: Float[Array, " classes"] | None = None

    def tables(self, class_prior: Float[Array, " classes"] | None = None) -> Tables:
        """The model's tables. Pass the class prior if it was given to the fit."""
        prior = class_prior if self.prior is None else jax.nn.softmax(self.prior)
        if prior is None:
            raise ValueError("the fit was given its class prior; pass it here too")
        return one_coin(jax.nn.sigmoid(self.coverage), jax.nn.sigmoid(self.accuracy), prior)


@jit(static=("n_classes", "n_restarts", "differentiable"))
def train_one_coin(
    key: PRNGKeyArray,
    votes: Array,
    n_classes: int,
    plan: Plan = DEFAULT_PLAN,
    *,
    n_restarts: int = 1,
    start: CoinLogits | None = None,
    weights: Float[Array, " rows"] | None = None,
    class_prior: Float[Array, " classes"] | None = None,
    validation: Array | None = None,
    differentiable: bool = False,
) -> Training:
    """Maximise the marginal likelihood, and return the best oriented run. Its params: `CoinLogits`.

    Args:
        key: Fixes the starting points and the order of the minibatches.
        votes: Class codes with -1 to abstain, or soft votes.
        n_classes: The number of classes.
        plan: The optimizer, its numbers and when to stop.
        n_restarts: The number of runs from random accuracies, made side by side.
        start: One starting point, in the place of random ones.
        weights: Row weights; a row of weight 0 has no effect.
        class_prior: The class shares. By default they are learned.
        validation: The votes on held-out rows, whose likelihood decides the checkpoint.
        differentiable: Run a scan of fixed length, so that `jax.grad` can pass through the fit.
    """
    if isinstance(votes, VoteList):
        raise ValueError("minibatches need votes with one entry for each row, not a VoteList")
    dtype = float_type(votes, start, weights, class_prior)

    def rows(votes: Array, weights: Array | None = None) -> Rows:
        return votes, VoteBatch.of(votes, n_classes, weights, None, dtype).weights

    def row_loss(params: CoinLogits, votes: Array) -> Float[Array, " rows"]:
        return -log_likelihood(params.tables(class_prior), votes)

    def run(key: PRNGKeyArray, params: CoinLogits) -> Training:
        held_out = None if validation is None else rows(validation)
        training = start_training(key, params, plan)
        data = rows(votes, weights)
        return descend(row_loss, training, plan, data, held_out, differentiable=differentiable)

    def random_run(key: PRNGKeyArray) -> Training:
        draw, order = jax.random.split(key)
        accuracy = random_accuracies(draw, votes.shape[1:2], n_classes, dtype)
        prior = jnp.zeros(n_classes, dtype) if class_prior is None else None
        logit = jax.scipy.special.logit(accuracy)
        return run(order, CoinLogits(jnp.zeros_like(accuracy), logit, prior))

    if start is not None:
        return run(key, start)
    runs = jax.vmap(random_run)(jax.random.split(key, n_restarts))
    is_oriented = jax.nn.sigmoid(runs.params.accuracy).mean(axis=1) > 1 / n_classes
    return lane(runs, best_oriented(-runs.loss, is_oriented))
