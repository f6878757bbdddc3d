"""A classifier that votes teach and answers correct, as `init`, `update` and `predict`."""

import dataclasses
import math
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from wsal_jax import label_models, metrics, thresholds
from wsal_jax._core import Scalar, Status, jit, pytree, row_weights, static
from wsal_jax._core.hashing import row_hashes
from wsal_jax._core.matrices import Blocks, Matrix, spread_rows
from wsal_jax._core.newton import PerClass
from wsal_jax.end_models import Layer
from wsal_jax.joint import prior as priors
from wsal_jax.joint.classification_design import ClassificationDesign
from wsal_jax.joint.columns import ColumnMap, fit_columns
from wsal_jax.joint.model import PerRow, Request, labels_by_row
from wsal_jax.joint.posterior import Mode, Scales, posterior_mode
from wsal_jax.joint.scaling import fit_scaling
from wsal_jax.joint.source_bias import SAMPLED_ROWS, add_source_bias
from wsal_jax.joint.targets import (
    WeakLabels,
    WeakTargets,
    balanced_targets,
    make_targets,
    rare_class_logits,
)

Answers = Int[Array, " answers"]

DECISIONS = ("auto", "likeliest", "f1")
_MAX_OFFSET = 50.0


@pytree
class FittedClassifier:
    """All that it takes to label new rows.

    Attributes:
        columns: Maps features to the columns of the linear model.
        layer: Maps those to logits.
        offsets: Added to the logits before the largest is taken.
        status: How the fits to the votes and to the answers ended.
    """

    columns: ColumnMap
    layer: Layer
    offsets: Float[Array, " classes"]
    status: Status

    @jit
    def predict(
        self, features: Matrix, logits: PerClass | None = None
    ) -> tuple[PerClass, Int[Array, " rows"]]:
        """Each row's class probabilities, and the class that is predicted."""
        probabilities = jax.nn.softmax(self.layer(self.columns(features, logits)))
        return probabilities, self.decide(probabilities)

    @property
    def threshold(self) -> Float[Array, ""]:
        """For two classes, the probability above which the second is predicted."""
        return 1 / (1 + math.e ** (self.offsets[1] - self.offsets[0]))

    def decide(self, probabilities: PerClass) -> Int[Array, " rows"]:
        """`argmax(log(probabilities) + offsets)`."""
        return jnp.argmax(jnp.log(probabilities) + self.offsets[None], axis=1)


@pytree
class ClassifierState:
    """A pool, what its votes taught, and the fit to the answers so far.

    Attributes:
        model: The fit.
        probabilities: Its probabilities on the pool, from features alone.
        trust: Its factor on the starting logits, which falls from 1 as answers contradict them.
    """

    model: FittedClassifier
    probabilities: PerClass
    trust: Float[Array, ""]
    positions: Answers
    labels: Answers
    prior: priors.WeakPrior
    targets: WeakTargets | None
    features: Matrix
    votes: Int[Array, "rows sources"] | None
    columns: Blocks
    weights: PerRow
    hashes: UInt32[Array, " rows"]


@pytree
class Classifier:
    """A multinomial logistic regression whose prior comes from votes. A `Model`.

    The logits are `trust * f(x) + e(x)`. Here `f` is a regression on the label model's soft labels,
    `trust` is normal around 1, and `e` is a linear error with the normal prior of `scales`.
    Answers give the posterior mode, and a Laplace covariance for choosing questions.

    Attributes:
        n_classes: The number of classes.
        label_model: The `label_models.Method` that combines votes, or its name.
        class_prior: The share of each class, if it is known.
        basis: "auto" (answers may bend the boundary of up to 64 dense columns), "linear",
            "matern" or "rbf".
        scaling: "standardize" each column, "none" to keep their relative sizes, or "auto", which
            keeps them for principal components and sparse weights.
        scales: The prior's standard deviations.
        ridge: The penalty of the fit to the votes, for rows of unit mean square norm.
        held_out_share: The share of rows that sets its temperature.
        overruling: A class is believed to be as rare as in the votes of unipolar rules once the
            balanced fit gives it this many times as many of the voted rows.
        derived_accuracy: How often votes from class descriptions are taken to be right.
        tol: The relative step at which the fit to the votes stops.
        n_landmarks: Of the kernel features.
        n_directions: The rank of the error along the directions that predict votes.
        decision: "auto" gives each class its share of the pool if `class_prior` is known, and else
            aims at macro-F1. "likeliest" takes the largest probability. "f1", for two classes,
            takes the threshold of the best weighted F1 on the answers.
        threshold: For two classes, predict the second above this probability instead.
        lift: F1 peaks at a threshold below one half for a rare class. "auto" comes close to that
            by dividing by each class's share to this power, as far as answers have shown it.
        n_spare: So many of the last classes are padding, with a probability of 0.
        dtype: The precision of everything after the scaling, if not that of the pool.

    Examples:
        >>> import jax, numpy as np
        >>> pool = np.linspace(-1, 1, 50)[:, None]
        >>> model = Classifier(2, basis="linear")
        >>> state = model.init(jax.random.key(0), pool)
        >>> state = model.update(state, np.array([0, 49]), np.array([0, 1]))
        >>> model.predict(state, pool[[5, 45]]).argmax(axis=1).tolist()
        [0, 1]
    """

    n_classes: int = static(default=2)
    label_model: Any = dataclasses.field(default_factory=label_models.Auto)
    class_prior: Float[Array, " classes"] | None = None
    basis: str = static(default="auto")
    scaling: str = static(default="auto")
    scales: Scales = dataclasses.field(default_factory=Scales)
    ridge: Scalar = 1.0
    held_out_share: Scalar = 0.2
    overruling: Scalar = 2.0
    derived_accuracy: Scalar = 0.7
    tol: Scalar = 0.01
    n_landmarks: int = static(default=128)
    n_directions: int = static(default=32)
    decision: str = static(default="auto")
    threshold: Scalar | None = None
    lift: Scalar = 0.3
    n_spare: int | Int[Array, ""] = 0
    dtype: str | None = static(default=None)

    def __post_init__(self) -> None:
        if isinstance(self.label_model, str):
            object.__setattr__(self, "label_model", label_models.as_method(self.label_model))

    def init(
        self,
        key: PRNGKeyArray,
        pool: Matrix,
        votes: Int[Array, "rows sources"] | WeakLabels | None = None,
        weights: PerRow | None = None,
        logits: PerClass | None = None,
    ) -> ClassifierState:
        """The state before any answer.

        Args:
            key: Draws the held-out rows and the landmarks.
            pool: An array, or `SparseRows`.
            votes: Class codes with -1 to abstain, or the `WeakLabels` of any label model.
            weights: How much each row counts; 0 marks padding.
            logits: Those of another classifier, trained on `training_set`, to start from.
        """
        fields = _init(self, key, pool, votes, weights, logits)
        codes = votes.votes if isinstance(votes, WeakLabels) else votes
        return ClassifierState(features=pool, votes=codes, **fields)

    def update(
        self, state: ClassifierState, positions: Answers, labels: Answers
    ) -> ClassifierState:
        """The state given all answers so far. A position or a label of -1 is no answer."""
        return dataclasses.replace(state, **_update(self, state, positions, labels))

    def predict(
        self, state: ClassifierState, features: Matrix, logits: PerClass | None = None
    ) -> PerClass:
        """Class probabilities from features alone, and from `logits` if `init` had them."""
        return state.model.predict(features, logits)[0]

    @jit
    def predict_pool(self, state: ClassifierState) -> PerClass:
        """The pool's probabilities from its features and its votes. Answers are kept as given."""
        probabilities = state.probabilities
        if state.targets is not None:
            prior = state.prior.beside(priors.votes_prior(state.targets))
            columns = Blocks((*state.columns.parts, state.targets.vote_logits))
            mode = posterior_mode(prior, columns[state.positions], state.labels, self.scales)
            probabilities = jax.nn.softmax(mode.layer(columns))
        labels = labels_by_row(len(probabilities), state.positions, state.labels)
        answers = jax.nn.one_hot(labels, self.n_classes, dtype=probabilities.dtype)
        return jnp.where(labels[:, None] >= 0, answers, probabilities)

    @jit
    def training_set(self, state: ClassifierState) -> tuple[Matrix, PerClass, Array]:
        """For another classifier: scaled rows, their weight on each class, and those to hold out.

        Where unipolar rules are silent, this model's pseudo-labels keep a flexible one in check.
        """
        if state.targets is None:
            raise ValueError("a training set comes from votes, and init was given none.")
        masses = balanced_targets(state.targets, state.prior.mean(state.columns))
        return state.columns.parts[0], masses, state.targets.held_out

    def design(
        self, key: PRNGKeyArray, state: ClassifierState, request: Request
    ) -> ClassificationDesign:
        """What a strategy sees: always the whole pool."""
        n_rows = len(state.weights)
        return ClassificationDesign(
            features=state.features,
            votes=state.votes,
            labels=labels_by_row(n_rows, state.positions, state.labels),
            positions=jnp.arange(n_rows, dtype=jnp.int32),
            weights=state.weights,
            hashes=state.hashes,
            known=jnp.concatenate([request.pending, state.positions]),
            available=request.available,
            fresh=request.available,
            cost=request.cost,
            probabilities=state.probabilities,
            offsets=state.model.offsets,
            columns=state.columns,
            prior=state.prior,
            scales=self.scales,
        )

    def scores(self, state: ClassifierState, features: Matrix, labels: Array) -> dict[str, Array]:
        """The "macro_f1", "accuracy" and "brier" score, from 0 to 2, on labelled rows."""
        probabilities, predicted = state.model.predict(features)
        ones = jnp.ones_like(probabilities[:, 0])
        found = metrics.scores(labels, predicted, self.n_classes, ones)
        brier = metrics.brier_score(labels, probabilities)
        return {"macro_f1": found.macro_f1, "accuracy": found.accuracy, "brier": brier}


@jit
def _init(
    model: Classifier, key: PRNGKeyArray, pool: Matrix, votes: Any, weights: Any, logits: Any
) -> dict[str, Any]:
    chex.assert_equal(len(pool.shape), 2, custom_message="the pool needs shape (rows, columns)")
    pool = pool if jnp.issubdtype(pool.dtype, jnp.floating) else pool.astype(float)
    weights = row_weights(weights, len(pool), model.dtype or pool.dtype)
    scaling = fit_scaling(pool, weights, model.scaling)
    column_map = fit_columns(
        key, pool, weights, scaling, model.basis, model.n_landmarks, model.dtype
    )
    columns, targets = column_map(pool, logits), None
    if votes is not None:
        weak = votes if isinstance(votes, WeakLabels) else _weak_labels(model, votes, weights)
        chex.assert_shape(weak.probabilities, (len(pool), model.n_classes))
        targets = make_targets(key, weak, weights, model.held_out_share)
    prior = _prior(model, columns, targets, weights, logits is not None)
    zero, none = jnp.zeros((), weights.dtype), jnp.zeros(0, jnp.int32)
    mode = Mode(prior.mean, zero + 1, zero, prior.status)
    fitted = _fitted(model, mode, prior, column_map, columns, weights, none, none)
    fixed = {"prior": prior, "targets": targets, "columns": columns, "weights": weights}
    return fitted | fixed | {"hashes": row_hashes(columns.parts[0])}


def _weak_labels(model: Classifier, votes: Array, weights: PerRow) -> WeakLabels:
    options: Any = {"weights": weights, "class_prior": model.class_prior}
    tables = label_models.fit(model.label_model, votes, model.n_classes, **options).tables
    return WeakLabels(
        label_models.posterior(tables, votes), jax.nn.softmax(tables.log_prior), votes
    )


def _prior(
    model: Classifier,
    columns: Blocks,
    targets: WeakTargets | None,
    weights: PerRow,
    has_logits: bool,
) -> priors.WeakPrior:
    """The prior over all blocks. Votes reach only the first, or the logits that follow it."""
    taught, extra = Blocks(columns.parts[: 1 + has_logits]), columns.parts[1 + has_logits :]
    if targets is None or has_logits:
        prior = priors.flat_prior(taught.parts[0], model.n_classes, weights)
    else:
        prior = priors.linear_prior(taught.parts[0], targets, model.ridge, model.tol)
    if has_logits:
        if targets is None:
            raise ValueError("logits are calibrated on the votes. Pass both.")
        prior = prior.beside(priors.logits_prior(taught.parts[1], targets))
    if targets is not None:
        prior = prior.shifted(rare_class_logits(targets, prior.mean(taught), model.overruling))
    if targets is not None and model.n_directions:
        prior = add_source_bias(prior, taught, targets, model.n_directions, 3 * model.tol)
    if targets is not None and (share := targets.derived_share) is not None:
        prior = priors.doubt_derived(prior, taught, weights, share, model.derived_accuracy)
    if model.class_prior is not None:
        prior = priors.match_shares(prior, taught, model.class_prior, weights)
    for block in extra:
        rows = spread_rows(weights, SAMPLED_ROWS) if len(block) > SAMPLED_ROWS else slice(None)
        prior = prior.beside(priors.flat_prior(block[rows], model.n_classes, weights[rows]))
    # To stand out among more classes, a logit must rise further.
    n_real = jnp.asarray(model.n_classes - model.n_spare, weights.dtype)
    prior = dataclasses.replace(prior, unit=prior.unit * jnp.sqrt(jnp.log2(n_real)))
    is_spare = jnp.arange(model.n_classes) >= model.n_classes - model.n_spare
    return prior.shifted(jnp.where(is_spare, priors.RULED_OUT, jnp.zeros_like(prior.mean.bias)))


@jit
def _update(
    model: Classifier, state: ClassifierState, positions: Answers, labels: Answers
) -> dict[str, Any]:
    chex.assert_equal_shape([positions, labels])
    positions = positions.astype(jnp.int32)
    labels = jnp.where(positions >= 0, labels.astype(jnp.int32), -1)
    mode = posterior_mode(state.prior, state.columns[positions], labels, model.scales)
    pool = state.model.columns, state.columns, state.weights
    return _fitted(model, mode, state.prior, *pool, positions, labels)


def _fitted(
    model: Classifier,
    mode: Mode,
    prior: priors.WeakPrior,
    column_map: ColumnMap,
    columns: Blocks,
    weights: PerRow,
    positions: Answers,
    labels: Answers,
) -> dict[str, Any]:
    """The fields of a state that answers change."""
    logits, before = mode.layer(columns), prior.status
    offsets = _offsets(model, mode, logits, weights, positions, labels)
    flags = mode.status.converged & before.converged, mode.status.diverged | before.diverged
    status = Status(*flags, mode.status.steps)
    return {
        "model": FittedClassifier(column_map, mode.layer, offsets, status),
        "probabilities": jax.nn.softmax(logits),
        "trust": mode.trust,
        "positions": positions,
        "labels": labels,
    }


def _offsets(
    model: Classifier,
    mode: Mode,
    logits: PerClass,
    weights: PerRow,
    positions: Answers,
    labels: Answers,
) -> Float[Array, " classes"]:
    """The logit adjustment of `model.decision`.

    The lift is phased in as answers take over the intercepts, since the votes' fit was balanced.
    """
    if model.decision not in DECISIONS:
        raise ValueError(f"decision must be one of {DECISIONS}, not {model.decision!r}.")
    if model.threshold is not None or (model.decision == "f1" and len(labels)):
        chex.assert_equal(model.n_classes, 2, custom_message="a threshold is for two classes")
        if model.threshold is None:
            cut = thresholds.best_f1_threshold(labels, jnp.diff(logits[positions])[:, 0])
        else:
            cut = jax.scipy.special.logit(jnp.asarray(model.threshold, logits.dtype))
        return jnp.pad(-jnp.nan_to_num(cut).clip(-_MAX_OFFSET, _MAX_OFFSET)[None], (1, 0))
    if model.decision != "auto":
        return jnp.zeros_like(logits[0])
    if model.class_prior is not None:
        return thresholds.prior_offsets(logits, model.class_prior.astype(logits.dtype), weights)
    shares = jnp.average(jax.nn.softmax(logits), axis=0, weights=weights)
    offsets = -model.lift * mode.n_effective / (mode.n_effective + 3) * jnp.log(shares + 1e-6)
    return offsets - offsets.mean()
