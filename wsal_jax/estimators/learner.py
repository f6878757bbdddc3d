"""`ActiveLearner`: the record of what was asked and answered. Engines do the modelling."""

import copy
from importlib import import_module
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np

from wsal_jax._host.features import as_features
from wsal_jax.estimators.engine import ClassifyingEngine, Engine, RegressingEngine
from wsal_jax.estimators.settings import read_seed

_TASKS = ("regression", "classification")
_OPEN, _PENDING, _SKIPPED, _LABELLED = range(4)


class Event(NamedTuple):
    """One call in a learner's history."""

    action: str
    """The method called: ask, tell, skip or release."""
    positions: np.ndarray
    labels: np.ndarray | None
    """The labels of a "tell"."""
    n_labels: int
    """How many rows had a label after the call."""


class ActiveLearner:
    """Chooses the rows of a pool that are worth labelling, and learns from the answers.

    Args:
        pool: Features of the rows that can be labelled: an array or a frame, or for
            classification a SciPy sparse matrix. An array is not copied, so leave it unchanged.
        task: "regression" or "classification".
        votes: Weak labels for the pool, a column for each source. They give the starting model,
            which answers then correct. For regression they are numbers, and NaN abstains.
        label_model: For classification, the `LabelModel` that combines the votes.
        classes: For classification, the classes, in the order of the probability columns.
        strategy: How to pick rows. "auto" and "random" suit both tasks. Regression also has
            "variance_reduction", "max_variance" and "lcmd", or takes an `active.Strategy`.
            Classification has "variance_reduction", "information", "margin" and "entropy", or
            takes a `joint.Strategy`.
        basis: The features of the model: "auto" (by evidence), "linear", "matern", "rbf" or a
            function of the rows. Regression also takes "polynomial" (of degree 2) or a
            `blr.Basis`, such as `blr.Polynomial(5)`.
        prior: For regression, a `blr.Prior` with what you know of the coefficients and the noise.
        random_state: The same seed and the same calls give the same questions.

    Rows are named by position, from 0, whatever index a frame has.
    """

    def __init__(
        self,
        pool: Any,
        task: str,
        *,
        votes: Any = None,
        label_model: Any = None,
        classes: Any = None,
        strategy: Any = "auto",
        basis: Any = "auto",
        prior: Any = None,
        random_state: int | None = 0,
    ) -> None:
        if task not in _TASKS:
            raise ValueError(f"task must be 'regression' or 'classification', not {task!r}.")
        if prior is not None and task != "regression":
            raise ValueError("prior is for regression. Give class shares to the label_model.")
        features, self._names = as_features(pool, sparse=task == "classification")
        self.n_rows, self.n_features_in_ = features.shape
        if self.n_rows == 0:
            raise ValueError("the pool has no rows. Pass the features of the rows to choose from.")
        self.task = task
        self.random_state = read_seed(random_state)
        module = import_module(f"wsal_jax.estimators.{task}_engine")
        self._engine: Engine = getattr(module, f"{task.capitalize()}Engine")(
            features,
            votes=votes,
            label_model=label_model,
            classes=classes,
            strategy=strategy,
            basis=basis,
            random_state=self.random_state,
            **({} if prior is None else {"prior": prior}),
        )
        self._forget_everything()

    def ask(self, n: int = 1) -> np.ndarray:
        """The positions of the `n` rows to label next, or of all that remain if they are fewer.

        They stay pending, and are not asked again, until `tell`, `skip` or `release` names them.
        """
        if not isinstance(n, Integral) or n < 0:
            raise ValueError(f"n must be a whole number of rows, 0 or more, not {n!r}.")
        available = self._status == _OPEN
        n = min(int(n), np.count_nonzero(available))
        if n == 0:
            return np.empty(0, np.int64)
        seed = np.random.SeedSequence([self.random_state, self._n_asks]).generate_state(1)[0] >> 1
        picks = self._fitted().select(n, available, self.pending, int(seed)).astype(np.int64)
        self._n_asks += 1
        self._record("ask", picks, _PENDING)
        return picks

    def tell(self, positions: Any, labels: Any) -> "ActiveLearner":
        """Give the labels of these rows, asked or not. A new label replaces a row's old one."""
        if np.ndim(positions) == 0:
            positions, labels = [positions], [labels] if np.ndim(labels) == 0 else labels
        positions = self._as_positions(positions)
        if np.ndim(labels) == 0 or len(labels) != len(positions):
            raise ValueError(
                f"got {len(positions)} positions and {np.size(labels)} labels. "
                "Pass one label for each position."
            )
        if len(positions):
            labels = np.array(self._engine.check(labels))
            self._store(dict(self._answers()) | _one_label_each(positions, labels))
            self._record("tell", positions, _LABELLED, labels)
        return self

    def skip(self, positions: Any) -> "ActiveLearner":
        """Never ask for these rows again. Any label they had is withdrawn."""
        return self._withdraw("skip", positions, _SKIPPED)

    def release(self, positions: Any = None) -> "ActiveLearner":
        """Let these rows (default: all pending) be asked again. Any label is withdrawn."""
        return self._withdraw("release", self.pending if positions is None else positions, _OPEN)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """A class or a number for each row; for regression, on request, also its deviation."""
        if return_std:
            return self._regressing("return_std").predict_std(self._as_rows(X))
        return self._fitted().predict(self._as_rows(X))

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """For regression, `(low, high)`: where a new label falls with probability `level`."""
        return self._regressing("predict_interval").predict_interval(self._as_rows(X), level)

    def predict_proba(self, X: Any) -> np.ndarray:
        """For classification, each row's probabilities in the order of `classes_`."""
        return self._classifying("predict_proba").predict_proba(self._as_rows(X))

    def pool_labels(self) -> np.ndarray:
        """The improved label of each pool row: its answer, or else what votes and model say."""
        return self._fitted().pool_labels()

    def pool_proba(self) -> np.ndarray:
        """For classification, the probabilities behind `pool_labels`."""
        return self._classifying("pool_proba").pool_proba()

    def report(self) -> Any:
        """How each source of votes fares against the answers, and which ones they contradict."""
        return self._fitted().report()

    def room_to_improve(self) -> float:
        """The share, from 0 to 1, of the expected error that more labels could still remove.

        This is the model's own estimate, so it cannot see what the model cannot express.
        """
        return self._fitted().room_to_improve()

    def should_stop(self, tolerance: float = 0.05) -> bool:
        """Whether no row is left to label, or `room_to_improve` is at most `tolerance`."""
        return bool((self._status > _PENDING).all()) or self.room_to_improve() <= tolerance

    @property
    def classes_(self) -> np.ndarray:
        """For classification, the classes in the order of the probability columns."""
        if self.task != "classification":
            raise AttributeError("a regression learner has no classes_")
        return self._classifying("classes_").classes

    @property
    def model_(self) -> Any:
        """For regression, the `blr.Model` of the answers; with votes, of what those get wrong."""
        if self.task != "regression":
            raise AttributeError("a classification learner has no model_")
        return self._regressing("model_").model

    @property
    def labelled(self) -> np.ndarray:
        """The positions that have a label, in rising order."""
        return self._positions.copy()

    @property
    def labels(self) -> np.ndarray:
        """The current labels, in the order of `labelled`."""
        return self._labels.copy()

    @property
    def pending(self) -> np.ndarray:
        """The positions that were asked and await an answer."""
        return np.flatnonzero(self._status == _PENDING)

    @property
    def skipped(self) -> np.ndarray:
        """The positions that will not be asked."""
        return np.flatnonzero(self._status == _SKIPPED)

    def __repr__(self) -> str:
        return (
            f"<ActiveLearner for {self.task}: {self.n_rows} rows, {len(self._positions)} labelled, "
            f"{len(self.pending)} pending, {len(self.skipped)} skipped>"
        )

    def __sklearn_clone__(self) -> "ActiveLearner":
        fresh = copy.deepcopy(self)
        fresh._forget_everything()
        return fresh

    def _forget_everything(self) -> None:
        self.history: list[Event] = []
        self._status = np.full(self.n_rows, _OPEN, np.int8)
        self._n_asks = 0
        self._store({})

    def _answers(self) -> zip:
        return zip(self._positions.tolist(), self._labels.tolist(), strict=True)

    def _store(self, answers: dict[int, Any]) -> None:
        """Keep answers sorted, so that the model does not depend on the order they came in."""
        positions = sorted(answers)
        labels = [answers[position] for position in positions]
        is_mixed = len({isinstance(label, str) for label in labels}) > 1
        self._labels = np.array(labels, object if is_mixed else None)
        self._positions = np.array(positions, np.int64)
        self._is_stale = True

    def _withdraw(self, action: str, positions: Any, status: int) -> "ActiveLearner":
        positions = self._as_positions(np.atleast_1d(positions))
        if (self._status[positions] == _LABELLED).any():
            withdrawn = set(positions.tolist())
            self._store({row: label for row, label in self._answers() if row not in withdrawn})
        self._record(action, positions, status)
        return self

    def _record(self, action: str, positions: np.ndarray, status: int, labels: Any = None) -> None:
        self._status[positions] = status
        self.history.append(Event(action, positions.copy(), labels, len(self._positions)))

    def _fitted(self) -> Engine:
        if self._is_stale:
            self._engine.fit(self._positions, self._labels)
            self._is_stale = False
        return self._engine

    def _classifying(self, feature: str) -> ClassifyingEngine:
        return cast(ClassifyingEngine, self._engine_for("classification", feature))

    def _regressing(self, feature: str) -> RegressingEngine:
        return cast(RegressingEngine, self._engine_for("regression", feature))

    def _engine_for(self, task: str, feature: str) -> Engine:
        if self.task != task:
            raise ValueError(f"{feature} is for {task}, and this learner's task is {self.task}.")
        return self._fitted()

    def _as_rows(self, X: Any) -> Any:
        like = (self.n_features_in_, self._names)
        return as_features(X, sparse=self.task == "classification", like=like)[0]

    def _as_positions(self, positions: Any) -> np.ndarray:
        array = np.asarray(positions)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise ValueError(
                f"positions must be a list of integers, not {array.dtype} of shape {array.shape}. "
                "Turn a mask into positions with np.flatnonzero."
            )
        for position in array[(array < 0) | (array >= self.n_rows)][:1]:
            raise ValueError(
                f"position {position} is out of range: the pool's rows are 0 to {self.n_rows - 1}."
            )
        return array.astype(np.int64)


def _one_label_each(positions: np.ndarray, labels: np.ndarray) -> dict[int, Any]:
    answers: dict[int, Any] = {}
    for position, label in zip(positions.tolist(), labels.tolist(), strict=True):
        if answers.setdefault(position, label) != label:
            raise ValueError(
                f"position {position} is given both {answers[position]!r} and {label!r}. "
                "Pass one label a row; a later call to tell replaces it."
            )
    return answers
