"""`ActiveLearner`: the record of what was asked and answered, over a pure model."""

import copy
import functools
import threading
from collections.abc import Callable
from numbers import Integral
from typing import Any, cast

import numpy as np

from wsal_jax import features
from wsal_jax._host.alignment import check_aligned, check_answers
from wsal_jax._host.settings import read_positive, read_seed
from wsal_jax.active import stopping
from wsal_jax.estimators.task import make_task, task_settings
from wsal_jax.labeling.record import LABELLED, OPEN, PENDING, SKIPPED, Answers, Event, Record


def _locked[Method: Callable[..., Any]](task: str | None = None) -> Callable[[Method], Method]:
    """Let one thread at a time into a method, and refuse it to a learner of another task."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def locked(self: "ActiveLearner", *args: Any, **kwargs: Any) -> Any:
            if task not in (None, self.task):
                raise ValueError(
                    f"{method.__name__} is for {task}, and this learner's task is {self.task}."
                )
            with self._lock:
                return method(self, *args, **kwargs)

        return cast(Method, locked)

    return decorate


class ActiveLearner:
    """Chooses the rows of a pool that are worth labelling, and learns from the answers.

    Rows are named by position, from 0, whatever index a frame has. Threads may share a learner.

    Args:
        pool: The rows that can be labelled: numbers, a list of texts, or a frame of numbers,
            categories, missing cells and text; for classification also a sparse matrix. It is
            copied, unless it is a memory map.
        task: "regression" or "classification".
        votes: Weak labels for the pool, a column for each source. They give the starting model,
            which answers then correct. For regression they are numbers, and NaN abstains.
        rules: Labeling functions to run on the pool, as further sources.
        text: The text column of a frame, or a list of several.
        embed: True for the default text encoder, a model's name or folder, or a function from a
            list of texts to an array. Without it, text is TF-IDF and nothing is downloaded.
        descriptions: A few words for each class. They set the classes, and need no votes.
        label_model: For classification, the `LabelModel` that combines the votes, or its method.
        classes: For classification, the classes, in the order of the probability columns.
        strategy: How to pick rows: "auto", "random", another name or an `active.Strategy`.
        basis: The features of the model: "auto", "linear", "matern", "rbf" or a function of the
            rows. Regression also takes "polynomial" (of degree 2) or a `blr.Basis`.
        prior: For regression, a `blr.Prior` with what you know of the coefficients and the noise.
        goal: For regression with one output, "maximize" or "minimize" to seek the best row.
        cost: For regression, what an answer costs for each row. Picks go by gain over cost.
        model: A `joint.Classifier` or `joint.Regressor` with any other settings.
        random_state: The same seed and the same calls give the same questions.
    """

    def __init__(
        self,
        pool: Any,
        task: str,
        *,
        votes: Any = None,
        rules: Any = None,
        text: Any = None,
        embed: Any = None,
        descriptions: Any = None,
        label_model: Any = None,
        classes: Any = None,
        strategy: Any = "auto",
        basis: Any = "auto",
        prior: Any = None,
        goal: str | None = None,
        cost: Any = None,
        model: Any = None,
        random_state: int | None = 0,
    ) -> None:
        settings = task_settings(
            task,
            label_model=label_model,
            classes=classes,
            descriptions=descriptions,
            prior=prior,
            goal=goal,
            cost=cost,
        )
        settings |= {"model": model, "basis": basis, "strategy": strategy}
        check_aligned(pool=pool, votes=votes, cost=cost)
        seed, raw = read_seed(random_state), features.keep(pool)
        featurizer, matrix = features.Featurizer.fit(
            raw, text, embed, seed, sparse=task == "classification"
        )
        if matrix.shape[0] == 0:
            raise ValueError("the pool has no rows. Pass the features of the rows to choose from.")
        votes = copy.deepcopy(votes)
        if rules is not None or descriptions is not None:
            stated = getattr(label_model, "classes", None) if classes is None else classes
            sources = votes, rules, descriptions, stated, getattr(label_model, "abstain", None)
            votes = features.weak_votes(featurizer, raw, matrix, *sources)
            settings |= {} if descriptions is None else {"classes": votes.classes}
        cost = None if cost is None else read_positive(cost, matrix.shape[0], "cost")
        self._start(task, raw, featurizer, matrix, votes, cost, settings, seed)

    def _start(
        self,
        task: str,
        pool: Any,
        featurizer: features.Featurizer,
        matrix: Any,
        votes: Any,
        cost: np.ndarray | None,
        settings: dict[str, Any],
        seed: int,
    ) -> None:
        """Build the model, with no answer yet. A saved learner holds exactly these arguments."""
        self._task: Any = make_task(task, matrix, featurizer, votes=votes, seed=seed, **settings)
        self.task, self._pool, self.featurizer_, self._matrix = task, pool, featurizer, matrix
        self._votes, self._cost, self._settings, self.random_state = votes, cost, settings, seed
        self.n_rows, self.n_features_in_ = matrix.shape[0], featurizer.n_features_in
        self._lock = threading.RLock()
        self._resume(Record(np.full(self.n_rows, OPEN, np.int8)), None)

    def _resume(self, record: Record, audit_sample: Any) -> None:
        """Go on from this record. An audit's answers never reach the model."""
        self._record, self.audit_sample = record, audit_sample
        self._task.note_labels(record.answers.labels)
        self._task.tell(record.without(self._audited))

    @_locked()
    def ask(self, n: int = 1) -> np.ndarray:
        """The positions of the `n` rows to label next, or of all that remain if they are fewer.

        They stay pending, and are not asked again, until `tell`, `skip` or `release` names them.
        """
        if not isinstance(n, Integral) or n < 0:
            raise ValueError(f"n must be a whole number of rows, 0 or more, not {n!r}.")
        available = self._available()
        if (n := int(min(n, np.count_nonzero(available)))) == 0:
            return np.empty(0, np.int64)
        pending = np.setdiff1d(self.pending, self._audited, assume_unique=True)
        picks = self._task.select(n, available, pending, self._cost)
        self._record.note("ask", picks, PENDING)
        return picks

    @_locked()
    def tell(
        self, positions: Any, labels: Any, noise: Any = None, repeat: bool = False
    ) -> "ActiveLearner":
        """Give the labels of these rows, asked or not.

        Args:
            positions: One position, or a list of them.
            labels: A class or a number for each; with several outputs a row, with NaN for none.
            noise: For regression, the standard deviation of each measurement, or one for all.
            repeat: For regression, add these measurements to the rows' earlier ones. Otherwise a
                new label replaces them.
        """
        if self.task != "regression" and (noise is not None or repeat):
            raise ValueError("noise and repeat are for regression. Leave them out.")
        check_aligned(positions=positions, labels=labels, noise=noise)
        if np.ndim(positions) == 0:
            is_listed = np.ndim(labels) > 0 and len(labels) == 1
            positions, labels = [positions], labels if is_listed else [labels]
        positions = self._record.read_positions(positions)
        if np.ndim(labels) == 0 or len(labels) != len(positions):
            raise ValueError(
                f"got {len(positions)} positions and {np.size(labels)} labels. "
                "Pass one label for each position."
            )
        check_answers(positions, labels, self._pool)
        if len(positions):
            noise = read_positive(
                np.nan if noise is None else noise, len(positions), "noise", missing=True
            )
            self._record.tell(Answers(positions, np.array(self._task.read(labels)), noise), repeat)
            self._resume(self._record, self.audit_sample)
        return self

    def skip(self, positions: Any) -> "ActiveLearner":
        """Never ask for these rows again. Any label they had is withdrawn."""
        return self._withdraw("skip", positions, SKIPPED)

    def release(self, positions: Any = None) -> "ActiveLearner":
        """Let these rows (default: all pending) be asked again. Any label is withdrawn."""
        return self._withdraw("release", self.pending if positions is None else positions, OPEN)

    @_locked()
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """A class or a number for each row; for regression, on request, also its deviation."""
        if return_std and self.task != "regression":
            raise ValueError(
                f"return_std is for regression, and this learner's task is {self.task}."
            )
        return (self._task.predict_std if return_std else self._task.predict)(self.featurizer_(X))

    @_locked("regression")
    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """For regression, `(low, high)`: where a new label falls with probability `level`."""
        return self._task.predict_interval(self.featurizer_(X), level)

    @_locked("classification")
    def predict_proba(self, X: Any) -> np.ndarray:
        """For classification, each row's probabilities in the order of `classes_`."""
        return self._task.predict_both(self.featurizer_(X))[0]

    @_locked()
    def pool_labels(self) -> np.ndarray:
        """The improved label of each pool row: its answer, or else what votes and model say."""
        labels, (rows, answers) = self._task.pool_labels(), self._audit_answers()
        if len(rows):
            labels[rows] = np.where(answers == answers, answers, labels[rows])
        return labels

    @_locked("classification")
    def pool_proba(self) -> np.ndarray:
        """For classification, the probabilities behind `pool_labels`."""
        probabilities, (rows, answers) = self._task.pool_probabilities.copy(), self._audit_answers()
        probabilities[rows] = self._task.codes_of(answers)[:, None] == np.arange(len(self.classes_))
        return probabilities

    @_locked("regression")
    def best(self, level: float = 0.95) -> Any:
        """For a `goal`, the row to recommend: its `position`, `value`, `low` and `high`."""
        return self._task.best(level)

    @_locked()
    def report(self) -> Any:
        """How each source fares against the answers; for regression, also which values are wild."""
        return self._task.report()

    @_locked()
    def audit(self, n: int) -> np.ndarray:
        """The positions of `n` rows, drawn with known probabilities, by which to check the labels.

        Answer them through `tell`. They never train the model, so `estimate` stays valid.
        """
        sample, guide = self._sample(), self._task.audit_guide(self._matrix)
        picks = sample.draw(n, self._available(), self.random_state, **guide)
        self.audit_sample = sample
        self._record.note("audit", picks, PENDING)
        return picks

    @_locked()
    def estimate(self, level: float = 0.95) -> Any:
        """How good the labels of the unanswered rows are, with intervals, from the audit."""
        given = self.labelled, self.labels, self.skipped
        return self._task.estimate(self._sample(), self._matrix, *given, level)

    @_locked()
    def room_to_improve(self) -> float:
        """What doubling the answers is expected to gain: in macro-F1, or as a share of the RMSE."""
        return self._task.room_to_improve()

    @_locked()
    def should_stop(self, tolerance: float | None = None) -> bool:
        """Whether no row is left to label, or `room_to_improve` is at most `tolerance`."""
        tolerance = stopping.TOLERANCE[self.task] if tolerance is None else tolerance
        return bool((self._record.status > PENDING).all()) or self.room_to_improve() <= tolerance

    @_locked("classification")
    def suggest_rules(self, n: int = 10) -> list[Any]:
        """For text, up to `n` keyword rules worth adding. `add_rules` takes them as they are."""
        texts = self.featurizer_.texts(self._pool)
        return features.suggest_rules(texts, self.pool_proba(), self.classes_, n, self._task.votes)

    @_locked("classification")
    def add_rules(self, rules: Any) -> "ActiveLearner":
        """Run more labeling functions on the pool, and start again from all votes and answers."""
        task = self._task
        known = (
            self.classes_
            if task.are_classes_fixed or (task.votes is None and len(self.classes_) > 1)
            else None
        )
        sources = task.votes, rules, None, known, task.label_model.abstain
        votes = features.weak_votes(self.featurizer_, self._pool, None, *sources)
        changed, given = copy.copy(self), (self._cost, self._settings, self.random_state)
        changed._start(self.task, self._pool, self.featurizer_, self._matrix, votes, *given)
        if len(self.labelled):
            changed._task.read(self.labels)
        changed._resume(self._record, self.audit_sample)
        self._task, self._votes = changed._task, votes
        return self

    @_locked("classification")
    def uncovered(self) -> np.ndarray:
        """The positions of the rows on which no rule votes."""
        return (
            np.arange(self.n_rows) if self._votes is None else features.uncovered(self._task.votes)
        )

    @_locked("classification")
    def mistakes(self, source: Any) -> np.ndarray:
        """The positions of the answered rows on which this source, a rule or its name, is wrong."""
        answers, votes = self._task.answers, self._task.all_votes
        return features.mistakes(
            votes, source, answers.positions, self._task.codes_of(answers.labels)
        )

    @_locked("classification")
    def top_features(self, n: int = 10) -> Any:
        """The `n` words and columns that weigh most for each class."""
        weights = self._task.weights(len(self.featurizer_.names))
        return features.top_features(self.featurizer_, weights, self.classes_, n)

    @property
    def classes_(self) -> np.ndarray:
        """For classification, the classes in the order of the probability columns."""
        if self.task != "classification":
            raise AttributeError("a regression learner has no classes_")
        return self._task.classes

    @property
    @_locked()
    def model_(self) -> Any:
        """The fit to the answers: a `joint.FittedClassifier`, or a `blr.Model`."""
        return self._task.fitted_model

    @property
    def labelled(self) -> np.ndarray:
        """The positions that have a label, an audit's included, in rising order."""
        return np.unique(self._record.answers.positions)

    @property
    def labels(self) -> np.ndarray:
        """The current labels, in the order of `labelled`. Repeated measurements are averaged."""
        return self._record.labels()

    @property
    def pending(self) -> np.ndarray:
        """The positions that were asked and await an answer."""
        return self._record.rows(PENDING)

    @property
    def skipped(self) -> np.ndarray:
        """The positions that will not be asked."""
        return self._record.rows(SKIPPED)

    @property
    def history(self) -> list[Event]:
        """Every call that changed the record."""
        return self._record.history

    def __repr__(self) -> str:
        return (
            f"<ActiveLearner for {self.task}: {self.n_rows} rows, {len(self.labelled)} labelled, "
            f"{len(self.pending)} pending, {len(self.skipped)} skipped>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __sklearn_clone__(self) -> "ActiveLearner":
        fresh = copy.deepcopy(self)
        fresh._resume(Record(np.full(self.n_rows, OPEN, np.int8)), None)
        return fresh

    @property
    def _audited(self) -> np.ndarray:
        return np.empty(0, np.int64) if self.audit_sample is None else self.audit_sample.positions

    def _sample(self) -> Any:
        from wsal_jax.estimators.audit import AuditSample

        return AuditSample.empty(self.n_rows) if self.audit_sample is None else self.audit_sample

    def _available(self) -> np.ndarray:
        available = self._record.status == OPEN
        available[self._audited] = False
        return available

    def _audit_answers(self) -> tuple[np.ndarray, np.ndarray]:
        is_audited = np.isin(self.labelled, self._audited)
        return self.labelled[is_audited], self.labels[is_audited]

    @_locked()
    def _withdraw(self, action: str, positions: Any, status: int) -> "ActiveLearner":
        record = self._record
        positions = record.read_positions(np.atleast_1d(positions))
        if (record.status[positions] == LABELLED).any():
            record.answers = record.without(positions)
            self._resume(record, self.audit_sample)
        record.note(action, positions, status)
        return self
