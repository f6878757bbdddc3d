"""What `ActiveLearner` needs for a task: a pure model, run on padded arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np

from wsal_jax._host.execution import host_call, one_blas_thread
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.settings import key_of
from wsal_jax.active.selection import as_strategy, pick
from wsal_jax.active.stopping import room_to_improve
from wsal_jax.labeling.record import NO_ANSWERS, Answers

_OWN_SETTINGS = {
    "classification": ("label_model", "classes", "descriptions"),
    "regression": ("prior", "goal", "cost"),
}
_STOPPING_ROWS = 4096


class Task(ABC):
    """A `joint.Model`, its pool and the answers so far. States are made when first needed."""

    FLOAT64: ClassVar[bool] = False
    MIN_BATCH: ClassVar[int] = 32

    model: Any
    rows: Any
    strategy: Any
    seed: int
    answers: Answers = NO_ANSWERS

    @abstractmethod
    def read(self, labels: Any) -> np.ndarray:
        """New labels as an array with one entry a row, or a ValueError. Changes nothing."""

    @abstractmethod
    def predict(self, features: Any) -> np.ndarray:
        """A class or a number for each row."""

    @abstractmethod
    def pool_labels(self) -> np.ndarray:
        """The best label for each pool row, from votes and features. Answers are kept as given."""

    @abstractmethod
    def report(self) -> Any:
        """What the answers say about each source of votes."""

    @abstractmethod
    def state_after(self, answers: Answers) -> Any:
        """`model.update` of the starting state, on the padded answers."""

    @abstractmethod
    def model_rows(self, positions: np.ndarray) -> Any:
        """Some rows of the pool, as `model.predict` takes them."""

    @abstractmethod
    def audit_guide(self, features: Any) -> dict[str, np.ndarray]:
        """The keyword of `AuditSample.draw` that says which of the pool's rows are in doubt."""

    @abstractmethod
    def estimate(
        self, sample: Any, features: Any, positions: Any, labels: Any, skipped: Any, level: float
    ) -> Any:
        """The estimates of an `AuditSample`, given the pool's features and all of its labels."""

    @property
    def fitted_model(self) -> Any:
        return self.state.model

    def note_labels(self, labels: np.ndarray) -> None:  # noqa: B027
        """See all labels so far, those kept from training included, before `tell`."""

    @cached_property
    def state(self) -> Any:
        return self.state_after(self.answers)

    @property
    def state_for_picks(self) -> Any:
        """`state`, or a cheaper one from which `select` picks the same rows."""
        return self.state

    def tell(self, answers: Answers) -> None:
        """Take these as all the answers so far, in place of any earlier ones."""
        self.answers = answers
        vars(self).pop("state", None)

    def select(self, n: int, available: np.ndarray, pending: np.ndarray, cost: Any) -> np.ndarray:
        """`n` distinct positions where `available` is set, of which there are at least `n`."""
        state = self.state_for_picks
        n_rows = len(state.weights)
        picks = self.call(
            pick,
            key_of(self.seed),
            self.model,
            state,
            as_strategy(self.strategy, self.model, state),
            size=bucket(n, self.MIN_BATCH),
            n=np.int32(n),
            pending=pad_rows(pending.astype(np.int32), bucket(len(pending), self.MIN_BATCH), -1),
            available=pad_rows(available, n_rows),
            cost=None if cost is None else pad_rows(cost, n_rows, 1),
        )
        picks = np.asarray(picks)[:n].astype(np.int64)
        if (picks < 0).any():
            raise ValueError(
                "the strategy scores every row NaN. Check a score of your own, and rescale "
                "features or labels that overflow."
            )
        return picks

    def room_to_improve(self) -> float:
        n_rows = self.rows.shape[0]
        sample = np.linspace(0, n_rows - 1, min(bucket(n_rows), _STOPPING_ROWS)).astype(int)
        return float(self.call(room_to_improve, self.model, self.state, self.model_rows(sample)))

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Run a pure function at the task's precision."""
        with jax.enable_x64(self.FLOAT64), one_blas_thread():
            return jax.block_until_ready(host_call(function)(*args, **kwargs))

    @property
    def is_padded(self) -> bool:
        """Whether the pool may be padded. A user's strategy sees it as it is."""
        return isinstance(self.strategy, str) or getattr(self.strategy, "accepts_padding", False)

    def __getstate__(self) -> dict[str, Any]:
        """Without the caches."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }


def task_settings(task: str, **given: Any) -> dict[str, Any]:
    """Of the settings that suit one task only, those that this task's constructor takes."""
    if not isinstance(task, str) or task not in _OWN_SETTINGS:
        raise ValueError(f"task must be 'regression' or 'classification', not {task!r}.")
    for other in _OWN_SETTINGS.keys() - {task}:
        if misplaced := [name for name in _OWN_SETTINGS[other] if given[name] is not None]:
            raise ValueError(f"{misplaced[0]} is for {other}. Leave it out.")
    return {
        name: given[name] for name in _OWN_SETTINGS[task] if name not in ("cost", "descriptions")
    }


def make_task(task: str, *args: Any, **settings: Any) -> Task:
    """The task of this name. A script imports only the one that it needs."""
    if task == "regression":
        from wsal_jax.estimators.regression_task import RegressionTask

        return RegressionTask(*args, **settings)
    from wsal_jax.estimators.classification_task import ClassificationTask

    return ClassificationTask(*args, **settings)
