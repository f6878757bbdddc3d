"""Votes in, class probabilities out."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from wsal_jax._host.progress import progress
from wsal_jax.estimators import label_settings as settings
from wsal_jax.estimators.label_digest import Digest
from wsal_jax.estimators.label_fitting import Chunks, accuracy_spread, fit_digest
from wsal_jax.estimators.label_passes import posteriors
from wsal_jax.estimators.label_rows import VoteRows, rechunk
from wsal_jax.estimators.settings import read_choice, read_seed, read_weights
from wsal_jax.label_models import Method
from wsal_jax.labeling import Votes, as_votes, encode_gold

if TYPE_CHECKING:
    from wsal_jax.estimators.label_explanation import Explanation
    from wsal_jax.estimators.label_report import LabelReport


class LabelModel:
    """Combine the votes of noisy sources into class probabilities, without true labels.

    It follows scikit-learn's conventions without importing it, which takes longer than a fit.

    Args:
        method: "auto", "majority", "one_coin", "dawid_skene", "triplet", or a
            `label_models.Method` such as `DawidSkene(silence=True)`.
        classes: The labels, in the order of probability columns. By default those seen, sorted.
        abstain: The value that abstains, as missing values always do.
        class_prior: The share of each class, as a list or a mapping. By default it is estimated.
        trust: Maps a source's name or position to the chance that it knows the class rather than
            guesses. 0 mutes it, and 1 lets it override all others.
        groups: Lists of sources that count as one. The default method also finds copies itself.
        random_state: Seeds the intervals of `report`, and the sample that starts a very large fit.
            None takes a fresh seed each time.

    Attributes:
        classes_: The labels.
        sources_: The names of the sources.
        class_prior_: The class prior that the model uses.
        accuracy_: Each source's estimated accuracy.
        coding_: Votes without rows, which hold the coding and the sources of the fit.
        fit_: The `label_models.Fit`, whose `tables` the pure functions take.
    """

    def __init__(
        self,
        method: Any = "auto",
        *,
        classes: Any = None,
        abstain: Any = None,
        class_prior: Any = None,
        trust: Any = None,
        groups: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.classes = classes
        self.abstain = abstain
        self.class_prior = class_prior
        self.trust = trust
        self.groups = groups
        self.random_state = random_state

    def fit(self, votes: Any, gold: Any = None, sample_weight: Any = None) -> "LabelModel":
        """Learn how much each source's votes are worth.

        Args:
            votes: A (rows, sources) array, memory map, frame or sparse matrix, or `Votes`.
            gold: A true label for each row, missing where unknown.
            sample_weight: How many times each row counts. Weights whose mean is below 1 are
                scaled up to that mean.
        """
        rows = self._read(None, votes, gold, sample_weight)
        return self._learn(None, rows.chunks(), rows.chunks)

    def fit_batches(self, batches: Iterable[Any] | Callable[[], Iterable[Any]]) -> "LabelModel":
        """As `fit` on the rows of all batches, in bounded memory.

        Each batch is votes, or a tuple `(votes, gold)` or `(votes, gold, sample_weight)`. Large
        data is read several times: pass a list, or a function that starts anew on each call. The
        first batch fixes the sources and the classes.
        """

        def read() -> Iterator[VoteRows]:
            like = None
            for batch in batches() if callable(batches) else batches:
                rows = self._read(like, *(batch if isinstance(batch, tuple) else (batch,)))
                like = rows.votes
                yield rows

        return self._learn(None, rechunk(read()), lambda: rechunk(read()))

    def partial_fit(self, votes: Any, gold: Any = None, sample_weight: Any = None) -> "LabelModel":
        """Add rows to those of earlier fits, in bounded memory.

        The result equals one `fit` on all rows until there are too many distinct rows to keep.
        From then on it is the fit of a fair sample of them.
        """
        rows = self._read(getattr(self, "coding_", None), votes, gold, sample_weight)
        return self._learn(getattr(self, "_digest", None), rows.chunks(), None)

    def predict_proba(self, votes: Any, gold: Any = None, *, out: Any = None) -> np.ndarray:
        """Each row's class probabilities, in the order of `classes_`.

        Rows with a true label in `gold` are pinned to it. `out` may be a memory map to fill.
        """
        rows = self._read(self._fitted().coding_, votes, gold)
        shape = (len(rows), len(self.classes_))
        if out is not None and (getattr(out, "shape", None) != shape or out.dtype.kind != "f"):
            raise ValueError(f"out must be an array of floats with shape {shape}.")
        out = np.empty(shape) if out is None else out
        for at, probabilities in posteriors(self.fit_.tables, rows):
            out[at] = probabilities
        return out

    def predict(self, votes: Any, gold: Any = None) -> np.ndarray:
        """Each row's most probable class. The first of `classes_` wins a tie."""
        rows = self._read(self._fitted().coding_, votes, gold)
        labels = np.empty(len(rows), self.classes_.dtype)
        for at, probabilities in posteriors(self.fit_.tables, rows):
            labels[at] = self.classes_[probabilities.argmax(axis=1)]
        return labels

    def report(self, votes: Any = None, gold: Any = None, *, level: float = 0.95) -> "LabelReport":
        """What the fit found out about each source, and what it could not.

        Given `votes` and `gold`, it scores the model beside the majority vote on those rows;
        otherwise on the fit's own true labels, if it had any. `level` is that of the intervals.
        """
        from wsal_jax.estimators.label_report import make_report

        if (votes is None) != (gold is None):
            raise ValueError("to score other rows, pass both their votes and their gold.")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        digest, seed = self._fitted()._digest, read_seed(self.random_state)
        scored = digest.rows if votes is None else self._read(self.coding_, votes, gold)
        spread = accuracy_spread(self._method, self.fit_, digest, self._saw_all, seed)
        return make_report(self.fit_, spread, level, scored, held_out=votes is not None)

    def explain(self, votes: Any) -> "Explanation":
        """What each source's vote or silence adds to each row's logits."""
        from wsal_jax.estimators.label_explanation import make_explanation

        return make_explanation(self._fitted().fit_.tables, as_votes(votes, like=self.coding_))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> "LabelModel":
        """Change settings. They take effect at the next fit."""
        for name in params.keys() - self.get_params().keys():
            raise ValueError(f"LabelModel has no setting {name!r}, only {list(self.get_params())}.")
        self.__dict__.update(params)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = {name: repr(value) for name, value in self.get_params().items()}
        shown = (f"{k}={text}" for k, text in given.items() if text != repr(defaults[k].default))
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, categorical=True, string=True, sparse=True)
        return Tags(None, TargetTags(required=False), input_tags=inputs)

    def _fitted(self) -> "LabelModel":
        if not hasattr(self, "fit_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("this LabelModel is not fitted yet. Call fit first.")
        return self

    def _read(
        self, like: Votes | None, votes: Any, gold: Any = None, weights: Any = None
    ) -> VoteRows:
        votes = as_votes(votes, classes=self.classes, abstain=self.abstain, gold=gold, like=like)
        known = None if gold is None else encode_gold(gold, votes)
        known = known if known is not None and (known >= 0).any() else None
        if weights is not None:
            weights = read_weights(weights, len(votes), settings.MOST_WEIGHT)
        return VoteRows(votes, weights, known)

    def _learn(
        self, digest: Digest | None, chunks: Iterator[VoteRows], again: Chunks | None
    ) -> "LabelModel":
        """Nothing changes unless the whole fit succeeds."""
        method = read_choice(self.method, settings.METHODS, Method, "method")
        seed = read_seed(self.random_state)
        first = next(chunks, None)
        if first is None:
            raise ValueError("there are no rows to fit. An iterator can be read only once.")
        prior = settings.read_prior(self.class_prior, first.votes)
        stated = (
            None if prior is None else prior.astype(np.float32),
            settings.read_trust(self.trust, first.votes),
            settings.read_groups(self.groups, first.votes),
        )
        empty = first.take([])
        chunks = progress(itertools.chain([first], chunks), "reading votes")
        digest = (digest or Digest(empty)).plus(chunks, seed)
        if not len(digest.rows):
            raise ValueError("there are no rows to fit. Pass votes on a row whose weight is not 0.")
        self.fit_ = fit_digest(method, digest, stated, again)
        self._method, self._digest, self._saw_all = method, digest, bool(again) or digest.is_exact
        self.coding_ = replace(empty.votes, row_ids=None)
        self.classes_, self.sources_ = self.coding_.classes, self.coding_.sources
        learned = np.exp(self.fit_.tables.log_prior, dtype=float)
        self.class_prior_ = learned / learned.sum() if prior is None else prior
        self.accuracy_ = np.asarray(self.fit_.accuracy, float)
        return self
