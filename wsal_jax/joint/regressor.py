"""A Bayesian regression that numeric votes may start and that answers correct."""

from dataclasses import field, replace
from typing import cast

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax import blr
from wsal_jax._core import Scalar, jit, lane, pytree, row_weights, static
from wsal_jax._core.blocks import map_blocks
from wsal_jax._core.hashing import row_hashes
from wsal_jax.blr.scaling import Groups
from wsal_jax.blr.subsampling import sample_rows
from wsal_jax.blr.summary import Features, Targets
from wsal_jax.joint.model import PerRow, Request
from wsal_jax.joint.numeric import Values
from wsal_jax.joint.numeric_prior import Calibration, fit_guess, refine
from wsal_jax.joint.ranks import normal_columns, normal_scores
from wsal_jax.joint.regression_design import Acquisition, RegressionDesign, make_design
from wsal_jax.joint.regression_state import PerAnswer, RegressorState
from wsal_jax.joint.wild_cells import find_wild_cells

GOALS = {"maximize": 1, "minimize": -1}


@pytree
class Recommendation:
    """The measured row with the best posterior mean.

    Attributes:
        position: The row, or -1 while there is no answer.
        prediction: The distribution of the function at that one row, without a new answer's noise.
        measured: The mean of the row's own answers, outliers apart; NaN if none is left.
    """

    position: Int[Array, ""]
    prediction: blr.Prediction
    measured: Float[Array, ""]


@pytree
class Regressor:
    """The model of `ActiveLearner(pool, "regression")`, as a `joint.Model`.

    Attributes:
        basis: A `blr.Basis` or its name. The default is a Gaussian process with a linear trend.
        prior: What is known of the coefficients and the noise.
        goal: "maximize" or "minimize", to seek the best row and not the best model.
        robust: When an answer is left out as an outlier; None is never.
        fence: A cell of the pool is wild if it lies this many times the width of its column's
            bulk outside that bulk (`blr.fences`); None is never.
        acquisition: The models in which strategies score rows.
        log_odds_for_votes: The votes' guess is dropped once a model of the answers alone has this
            much more log evidence.
        max_voted_rows: Of more rows with a vote, a sample of this size trains the guess.
        max_quantile_rows: The size of the sample that gives each column's quantiles.

    Examples:
        >>> pool = jnp.linspace(0, 1, 11)[:, None]
        >>> model, known = Regressor("linear"), jnp.array([0, 3, 10, -1])
        >>> state = model.update(model.init(jax.random.key(0), pool), known, 2 * pool[known, 0])
        >>> round(float(model.predict(state, pool).mean[5]), 1)
        1.0
    """

    basis: blr.Basis = field(default_factory=blr.Kernel)
    prior: blr.Prior = field(default_factory=blr.Prior)
    goal: str | None = static(default=None)
    robust: blr.Robust | None = field(default_factory=blr.Robust)
    fence: Scalar | None = 10.0
    acquisition: Acquisition = field(default_factory=Acquisition)
    log_odds_for_votes: Scalar = 3.0
    max_voted_rows: int = static(default=1 << 15)
    max_quantile_rows: int = static(default=512)

    def __post_init__(self) -> None:
        if self.goal not in (None, *GOALS):
            raise ValueError(f"goal must be 'maximize', 'minimize' or None, not {self.goal!r}.")
        if isinstance(self.basis, str):
            object.__setattr__(self, "basis", blr.as_basis(self.basis))

    def init(
        self,
        key: PRNGKeyArray,
        pool: Features,
        votes: Values | None = None,
        weights: PerRow | None = None,
        groups: Groups | None = None,
        categorical: Bool[Array, " features"] | None = None,
    ) -> RegressorState:
        """The state before any answer.

        Args:
            key: Unused: the samples that this model takes are fixed.
            pool: The rows that can be asked.
            votes: A column of numbers for each source; NaN abstains.
            weights: How much each row counts; 0 marks padding.
            groups: The input that each column comes from, as in `blr.standardizer`.
            categorical: Which columns are one-hot.
        """
        state = self.prepare(pool, votes, weights, groups, categorical)
        return self.update(state, state.positions, state.labels)

    def prepare(
        self,
        pool: Features,
        votes: Values | None = None,
        weights: PerRow | None = None,
        groups: Groups | None = None,
        categorical: Bool[Array, " features"] | None = None,
    ) -> RegressorState:
        """`init` without its fit to no answers, for a caller who goes on to `update`."""
        chex.assert_rank(pool, 2)
        made = _prepare(self, pool, votes, weights, groups, categorical)
        return RegressorState(pool, votes, *made)

    def update(
        self,
        state: RegressorState,
        positions: Int[Array, " answers"],
        labels: PerAnswer,
        noise: Float[Array, " answers"] | None = None,
    ) -> RegressorState:
        """The state given all answers so far.

        Args:
            state: From `init` or any earlier `update`.
            positions: The row of each answer. A repeated measurement repeats it; -1 is padding.
            labels: A number for each, or a row with one for each output. NaN is missing.
            noise: The standard deviation of each answer, or NaN where it is not known.
        """
        chex.assert_equal_shape_prefix([positions, labels], 1)
        if labels.ndim > 1 and (self.goal is not None or state.guess is not None):
            raise ValueError(f"a goal or votes need one output; got labels of shape {labels.shape}")
        labels = labels.astype(jnp.result_type(labels, state.pool, 1.0))
        state = replace(state, positions=positions, labels=labels, noise=noise)
        model, calibration = _fit(self, replace(state, model=None, calibration=None))  # type: ignore[arg-type]
        return replace(state, model=model, calibration=calibration)

    @jit
    def predict(self, state: RegressorState, features: Features) -> blr.Prediction:
        """The predictive distribution at each row."""
        return state.predict(features)

    @jit
    def predict_mean(self, state: RegressorState, features: Features) -> Targets:
        """Its mean alone, which costs less."""
        return state.predict(features).mean

    def design(
        self, key: PRNGKeyArray, state: RegressorState, request: Request
    ) -> RegressionDesign:
        """What a strategy sees."""
        settings, fitted, ranked = self.acquisition, state, None
        if self.searches_by_rank(state):
            by_rank = self._fit_to_ranks(state)
            ranked = make_design(key, by_rank, by_rank, request, settings, self.goal)
            fitted = by_rank if state.model is None else state
        if self.samples_answers(state):
            drawn, is_drawn = sample_rows(state.positions[state.order] >= 0, settings.max_answers)
            some = state.with_answers(jnp.where(is_drawn, state.order[drawn], -1))
            fitted = self.update(some, some.positions, some.labels, some.noise)
        return replace(make_design(key, state, fitted, request, settings, self.goal), ranked=ranked)

    @jit
    def scores(
        self, state: RegressorState, features: Features, labels: Targets
    ) -> dict[str, Array]:
        """The root mean square error and the mean absolute error, over all labels but NaN."""
        is_given = ~jnp.isnan(labels)
        errors = state.predict(features).mean - jnp.where(is_given, labels, 0)
        return {
            "rmse": jnp.sqrt(jnp.mean(errors**2, where=is_given)),
            "mae": jnp.mean(jnp.abs(errors), where=is_given),
        }

    @jit
    def pool_labels(self, state: RegressorState) -> Targets:
        """Each pool row's mean answer, or else what its features and its own votes say."""
        means, answers = state.predict(state.pool).mean, state.row_means(state.labels)
        if state.guess is not None and state.calibration is not None and state.votes is not None:
            guess, votes = state.guess, jnp.where(state.weights[:, None] > 0, state.votes, jnp.nan)
            guesses = map_blocks(lambda rows: guess(state.clipped(rows)), state.pool)
            sound = state.row_means(jnp.where(state.outliers, jnp.nan, state.labels))
            means = refine(guess, state.calibration, votes, guesses, means, sound)
        return jnp.where(jnp.isnan(answers), means, answers)

    @jit
    def best(self, state: RegressorState) -> Recommendation:
        """The measured row that the model expects to serve the goal best."""
        if self.goal is None:
            raise ValueError("best needs a goal. Pass goal='maximize' or goal='minimize'.")
        found = state.predict(state.pool[state.positions])
        at = jnp.argmax(jnp.where(state.positions >= 0, GOALS[self.goal] * found.mean, -jnp.inf))
        variance, position = found.model_variance[at, None], state.positions[at]
        is_own = (state.positions == position) & ~state.outliers
        prediction = blr.Prediction(found.mean[at, None], variance, variance, found.dof)
        return Recommendation(position, prediction, jnp.mean(state.labels, where=is_own))

    @property
    def has_fixed_features(self) -> bool:
        """Whether the basis makes the same features whatever the answers."""
        return isinstance(self.basis, blr.Linear | blr.Polynomial)

    def samples_answers(self, state: RegressorState) -> bool:
        """Whether `design` takes its scales from a fit of its own, to a sample of the answers."""
        return not self.has_fixed_features and len(state.positions) > self.acquisition.max_answers

    def searches_by_rank(self, state: RegressorState) -> bool:
        """Whether a goal is sought on ranks. Whatever is stated in the data's units forbids it."""
        if self.goal is None or not isinstance(self.basis, blr.Kernel):
            return False
        stated = self.basis.length_scale, self.prior.cov, self.prior.noise, state.noise, state.guess
        return self.acquisition.by_rank and all(it is None for it in stated)

    def _fit_to_ranks(self, state: RegressorState) -> RegressorState:
        pool = state.clipped(state.pool).astype(state.labels.dtype)
        pool = normal_columns(pool, state.weights > 0, self.max_quantile_rows)
        scores = normal_scores(state.labels, state.positions >= 0)
        # Normal scores have no outliers and a known spread, which widened variances would exceed.
        basis = replace(cast(blr.Kernel, self.basis), optimism=0.0)
        plain = replace(self, basis=basis, prior=blr.Prior(), robust=None)
        return plain.update(replace(state, pool=pool, fences=None), state.positions, scores)


@jit
def _prepare(
    model: Regressor,
    pool: Features,
    votes: Values | None,
    weights: PerRow | None,
    groups: Groups | None,
    categorical: Bool[Array, " features"] | None,
) -> tuple:
    """The fields of a state from `weights` to `labels`."""
    pool = pool.astype(jnp.result_type(pool, 1.0))
    weights = row_weights(weights, len(pool), pool.dtype)
    fences, is_wild = None, jnp.zeros(len(pool), bool)
    if model.fence is not None:
        fences, is_wild = find_wild_cells(pool, weights, model.fence, model.max_quantile_rows)
    clipped = pool if fences is None else fences(pool)
    scaling, guess = blr.standardizer(blr.moments(clipped, weights), groups, categorical), None
    if votes is not None:
        chex.assert_shape(votes, (len(pool), None))
        has_vote = (weights > 0) & ~jnp.isnan(votes).all(axis=1)
        drawn, is_drawn = sample_rows(has_vote, model.max_voted_rows)
        rows = clipped[drawn], votes[drawn], weights[drawn] * is_drawn
        features, values, shares, units = _as_floats((*rows, scaling), jnp.result_type(pool, votes))
        guess = fit_guess(features, values, shares, model.basis, model.prior, units)
    no_answer = jnp.full(1, -1, jnp.int32), jnp.zeros(1, pool.dtype)
    return weights, row_hashes(pool), fences, is_wild, scaling, guess, *no_answer


@jit
def _fit(model: Regressor, state: RegressorState) -> tuple[blr.Model, Calibration | None]:
    fitted, calibration = _fit_in_order(model, state.with_answers(state.order))
    if fitted.outliers is not None:
        fitted = replace(fitted, outliers=fitted.outliers.at[..., state.order].set(fitted.outliers))
    return fitted, calibration


def _fit_in_order(model: Regressor, state: RegressorState) -> tuple[blr.Model, Calibration | None]:
    labels, guess = state.labels, state.guess
    rows = state.clipped(state.pool[state.positions]), state.scaling
    features, scaling = _as_floats(rows, labels.dtype)
    weights = (state.positions >= 0).astype(labels.dtype)
    noise = None if state.noise is None else _like(state.noise, labels)
    labels = jnp.where(_like(weights, labels) > 0, labels, 0)

    def fit(targets: PerAnswer, unit: Scalar) -> blr.Model:
        prior = replace(model.prior, unit=unit)
        given = model.basis, prior, weights, scaling, noise, model.robust
        return blr.fit_model(features, targets, *given)

    if guess is None:
        return fit(labels, model.prior.unit), None
    guesses, prior = guess(features)[:, None], blr.Prior(unit=guess.unit)
    errors = labels - guesses[:, 0]
    line = blr.fit_model(guesses, errors, None, prior, weights, guess.scaling, robust=model.robust)
    targets = jnp.stack([labels, errors - line.predict(guesses).mean])
    both = jax.lax.map(lambda one: fit(*one), (targets, jnp.stack([model.prior.unit, guess.unit])))
    # Many answers can outgrow a rough guess. The two fits may leave out different outliers, so
    # their evidence is compared for each answer that they keep.
    count = jnp.sum(weights * ~jnp.isnan(labels))
    kept = count - (0 if both.outliers is None else both.outliers.sum(axis=1))
    evidence = both.posterior.log_evidence * jnp.maximum(count - 1, 1) / jnp.maximum(kept - 1, 1)
    is_used = ~(evidence[0] > evidence[1] + model.log_odds_for_votes)
    return lane(both, is_used.astype(jnp.int32)), Calibration(line, is_used)


def _like(by_answer: Array, labels: PerAnswer) -> Array:
    """The same value for each output."""
    return jnp.broadcast_to(by_answer, labels.T.shape).T


def _as_floats(tree: tuple, dtype: jnp.dtype) -> tuple:
    return jax.tree.map(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, tree)
