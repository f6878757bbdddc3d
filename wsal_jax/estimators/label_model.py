"""Votes in, class probabilities out."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from wsal_jax import label_models
from wsal_jax._host.alignment import check_aligned
from wsal_jax._host.execution import host_call
from wsal_jax._host.progress import progress
from wsal_jax._host.settings import read_seed, read_weights
from wsal_jax.label_models.fitting import as_method
from wsal_jax.label_models.stated import Stated
from wsal_jax.labeling import Votes, as_votes, encode_gold, passes, statements
from wsal_jax.labeling.patterns import PatternCounts
from wsal_jax.labeling.vote_rows import VoteRows, padded, rechunk

if TYPE_CHECKING:
    from wsal_jax.reports.explanation import Explanation
    from wsal_jax.reports.label_model import LabelReport

MAX_CANDIDATES = 1 << 14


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
        random_state: Seeds the sample that starts a very large fit, and the order in which `ask`
            takes rows with the same votes. None takes a fresh seed each time.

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
            gold: A true label for each row, missing where unknown. They correct the fit.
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
        return self._learn(getattr(self, "_patterns", None), rows.chunks(), None)

    def predict_proba(self, votes: Any, gold: Any = None, *, out: Any = None) -> np.ndarray:
        """Each row's class probabilities, in the order of `classes_`.

        Rows with a true label in `gold` are pinned to it. `out` may be a memory map to fill.
        """
        rows = self._read(self._fitted().coding_, votes, gold)
        shape = (len(rows), len(self.classes_))
        if out is not None and (getattr(out, "shape", None) != shape or out.dtype.kind != "f"):
            raise ValueError(f"out must be an array of floats with shape {shape}.")
        return passes.fill_posteriors(self.fit_.tables, rows, out)

    def predict(self, votes: Any, gold: Any = None, undecided: str = "abstain") -> np.ndarray:
        """Each row's true label, if `gold` has one, or else its most probable class.

        Args:
            votes: Votes in the coding of the fit.
            gold: True labels, missing where unknown.
            undecided: What a row gets if it is not `decided`. "guess" gives it a class anyway.
                "abstain" gives the stated abstain value, else -1 among numbers, the empty string
                among words, and otherwise None.
        """
        if undecided not in ("abstain", "guess"):
            raise ValueError(f"undecided must be 'abstain' or 'guess', not {undecided!r}.")
        codes, guesses = self._codes(votes, gold)
        chosen = guesses if undecided == "guess" else codes
        return statements.decode(chosen, self.coding_, self.abstain)

    def decided(self, votes: Any, gold: Any = None) -> np.ndarray:
        """Whether each row has a label: False for an exact tie, and where there is no evidence.

        A row without a vote is decided by a stated class prior, by a fit with true labels, or by
        silence that the fit has learned to read.
        """
        return self._codes(votes, gold)[0] >= 0

    def ask(self, votes: Any, n: int, gold: Any = None) -> np.ndarray:
        """The positions of the `n` rows whose true labels would help most, best first.

        Pass the true labels so far as `gold`, so that their rows are not asked again. The rows are
        hard ones, so their answers cannot measure accuracy. Of many rows it considers 16,384 drawn
        at random, or twice `n`.
        """
        if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 0:
            raise ValueError(f"n must be a number of rows, from 0 up, not {n!r}.")
        rows = self._read(self._fitted().coding_, votes, gold)
        rng, is_known = np.random.default_rng(read_seed(self.random_state)), rows.all_gold() >= 0
        candidates = rng.permutation(np.flatnonzero(~is_known))[: max(MAX_CANDIDATES, 2 * n)]
        n = min(n, len(candidates))
        positions = np.append(candidates, np.flatnonzero(is_known)[:MAX_CANDIDATES])
        batch = rows.take(positions).batch()
        given = {"weights": batch.weights, "gold": batch.gold, "n": np.int32(n)}
        picks = host_call(label_models.ask)(self.fit_, batch.votes, padded(n), **given)
        return positions[np.asarray(picks)[:n]]

    def report(self, votes: Any = None, gold: Any = None, *, level: float = 0.95) -> "LabelReport":
        """What the fit found out about each source, and what it could not.

        Given `votes` and `gold`, it scores the model beside the majority vote on those rows;
        otherwise on the fit's own true labels, if it had any. `level` is that of the intervals.
        """
        from wsal_jax.reports.label_model import make_report

        if (votes is None) != (gold is None):
            raise ValueError("to score other rows, pass both their votes and their gold.")
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        patterns = self._fitted()._patterns
        scored = None if votes is None else self._read(self.coding_, votes, gold)
        return make_report(self.fit_, patterns, scored, level)

    def explain(self, votes: Any) -> "Explanation":
        """What each source's vote or silence adds to each row's logits."""
        from wsal_jax.reports.explanation import make_explanation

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

    def _codes(self, votes: Any, gold: Any) -> np.ndarray:
        rows = self._read(self._fitted().coding_, votes, gold)
        use_prior = self.fit_.setup.class_prior is not None or self._patterns.rows.gold is not None
        return passes.predictions(self.fit_.tables, rows, use_prior)

    def _read(
        self, like: Votes | None, votes: Any, gold: Any = None, weights: Any = None
    ) -> VoteRows:
        check_aligned(votes=votes, gold=gold, sample_weight=weights)
        votes = as_votes(votes, classes=self.classes, abstain=self.abstain, gold=gold, like=like)
        known = None if gold is None else encode_gold(gold, votes)
        known = known if known is not None and (known >= 0).any() else None
        if weights is not None:
            weights = read_weights(weights, len(votes), statements.MAX_WEIGHT)
        return VoteRows(votes, weights, known)

    def _learn(
        self, seen: PatternCounts | None, chunks: Iterator[VoteRows], again: passes.Chunks | None
    ) -> "LabelModel":
        """Nothing changes unless the whole fit succeeds."""
        method, seed = as_method(self.method), read_seed(self.random_state)
        first = next(chunks, None)
        if first is None:
            raise ValueError("there are no rows to fit. An iterator can be read only once.")
        prior = statements.read_prior(self.class_prior, first.votes)
        trust = statements.read_trust(self.trust, first.votes)
        groups, empty = statements.read_groups(self.groups, first.votes), first.take([])
        chunks = progress(itertools.chain([first], chunks), "reading votes")
        patterns = (seen or PatternCounts(empty)).plus(chunks, seed)
        if not len(patterns.rows):
            raise ValueError("there are no rows to fit. Pass votes on a row whose weight is not 0.")
        shares = None if prior is None else prior.astype(np.float32)
        stated = Stated(shares, trust, groups, patterns.abstaining)  # type: ignore[arg-type]
        return self._set_fit(passes.fit_patterns(method, patterns, stated, again), patterns)

    def _set_fit(self, fit: label_models.Fit, patterns: PatternCounts) -> "LabelModel":
        self.fit_, self._patterns = fit, patterns
        self.coding_ = replace(patterns.rows.votes.take([]), row_ids=None, index=None, passed=None)
        self.classes_, self.sources_ = self.coding_.classes, self.coding_.sources
        prior = np.exp(fit.tables.log_prior, dtype=float)
        self.class_prior_ = prior / prior.sum()
        self.accuracy_ = np.asarray(fit.accuracy, float)
        return self
