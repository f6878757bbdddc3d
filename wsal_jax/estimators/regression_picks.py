"""Choose a learner's rows with `active.select`, at a cost that a person does not notice.

The built-in strategies depend on the labels only through the model's scales, which move slowly.
So the scales are chosen again only once the answers have grown by half, and until then picks are
made ahead, each conditioned on all rows before it, in case every batch is answered in full.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from wsal_jax import active, blr
from wsal_jax._host.execution import host_call, one_blas_thread
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.progress import progress
from wsal_jax.estimators.regression_chunks import expand_narrowly, width_of

CANDIDATES = 4096
MOST_AT_ONCE = 256
MOST_AHEAD = 64
ENTRIES_EXPANDED = 1 << 26

Means = Callable[[np.ndarray], np.ndarray]

_BLIND_TO_LABELS = (active.MaxVariance, active.VarianceReduction, active.LCMD)


@dataclass(frozen=True)
class Tuning:
    """The model whose scales guide the picks, and the answers that it was fitted on."""

    model: blr.Model
    positions: np.ndarray
    labels: np.ndarray

    @property
    def expires_at(self) -> int:
        return max(len(self.positions) + 8, len(self.positions) * 3 // 2)

    def holds_for(self, positions: np.ndarray, labels: np.ndarray) -> bool:
        """Whether these answers only add a few to its own. Both are sorted by position."""
        if not len(self.positions) <= len(positions) < self.expires_at:
            return False
        places = np.searchsorted(positions, self.positions).clip(max=len(positions) - 1)
        return bool(((positions[places] == self.positions) & (labels[places] == self.labels)).all())


class Request(NamedTuple):
    """A call for `n` rows, with the state of the pool."""

    n: int
    available: np.ndarray
    labelled: np.ndarray
    pending: np.ndarray

    def after(self, picks: np.ndarray, answered: bool) -> "Request":
        """The same call once these rows are taken."""
        available = self.available.copy()
        available[picks] = False
        if answered:
            return Request(self.n, available, np.concatenate([self.labelled, picks]), self.pending)
        return Request(self.n, available, self.labelled, np.concatenate([self.pending, picks]))

    def is_like(self, other: "Request") -> bool:
        sizes = [(it.n, len(it.labelled), len(it.pending)) for it in (self, other)]
        return sizes[0] == sizes[1] and np.array_equal(self.available, other.available)


class Plan(NamedTuple):
    """Picks made ahead, and the request that they expect next."""

    picks: np.ndarray
    request: Request


@dataclass
class Picker:
    """Picks from a pool by a strategy, under the latest tuning."""

    pool: np.ndarray
    strategy: active.Strategy
    has_fixed_features: bool
    tuning: Tuning | None = None
    plan: Plan | None = None
    _expanded: jax.Array | None = field(default=None, repr=False)

    @property
    def needs_labels(self) -> bool:
        """Whether the strategy may look at predictions, and so needs the latest model."""
        return type(self.strategy) not in _BLIND_TO_LABELS

    def pick(self, request: Request, seed: int, means: Means) -> np.ndarray:
        """The next positions. `means` gives the predictions for rows of the pool."""
        n, rng = request.n, np.random.default_rng(seed)
        if n > MOST_AT_ONCE:
            for start in progress(range(0, n, MOST_AT_ONCE), "picking"):
                picks = self._select(min(n - start, MOST_AT_ONCE), request, rng, means)
                request = request.after(picks, answered=False)
            return request.pending[-n:]
        if self.plan and len(self.plan.picks) >= n and self.plan.request.is_like(request):
            picks = self.plan.picks
        else:
            picks = self._select(n * max(self._batches_ahead(request), 1), request, rng, means)
        self.plan = Plan(picks[n:], request.after(picks[:n], answered=True))
        return picks[:n].copy()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_expanded": None}

    def _batches_ahead(self, request: Request) -> int:
        if self.needs_labels or self.tuning is None or len(request.pending):
            return 0
        useful = self.tuning.expires_at - len(request.labelled) + request.n - 1
        return min(useful, MOST_AHEAD, int(np.count_nonzero(request.available))) // request.n

    def _select(
        self, n: int, request: Request, rng: np.random.Generator, means: Means
    ) -> np.ndarray:
        available, known = request.available, np.concatenate([request.pending, request.labelled])
        assert self.tuning is not None
        model, strategy, rows = self.tuning.model, self.strategy, self._whole_pool()
        if rows is None:
            positions, weights = _candidates(available, known, rng)
            known = np.searchsorted(positions, known)
            size = bucket(len(positions), 1024)
            rows = pad_rows(self.pool[positions].astype(np.float64), size)
        else:
            positions, weights = np.arange(len(self.pool)), np.ones(len(self.pool), np.float32)
            if isinstance(strategy, active.VarianceReduction) and strategy.targets is not None:
                targets: Any = strategy.targets
                targets = expand_narrowly(model.feature_map, targets, len(targets))
                strategy = replace(strategy, targets=targets)
            model = replace(model, feature_map=blr.Identity())
        predicted = means(self.pool[positions]) if self.needs_labels else weights[:0]
        with jax.enable_x64(True), one_blas_thread():
            picks = host_call(active.select)(
                jax.random.key(rng.integers(2**31)),
                model,
                rows,
                pad_rows(known, bucket(len(known), MOST_AT_ONCE), -1),
                strategy,
                MOST_AT_ONCE,
                n=n,
                n_pending=len(request.pending),
                batch=request.n,
                available=pad_rows(available[positions], len(rows)),
                weights=pad_rows(weights, len(rows)),
                means=pad_rows(predicted, len(rows)),
                dtype=np.float32,
            )
            places = np.asarray(picks)[:n]
        if (places < 0).any():
            raise ValueError(
                "the strategy scores every row NaN. Check a score of your own, and rescale "
                "features or labels that overflow."
            )
        return positions[places]

    def _whole_pool(self) -> Any:
        """Every row's features, if they never change and take no more memory than the pool does."""
        if self._expanded is None and self.has_fixed_features and self.tuning is not None:
            feature_map = self.tuning.model.feature_map
            entries = len(self.pool) * width_of(feature_map, self.pool)
            if entries <= max(self.pool.size, ENTRIES_EXPANDED):
                self._expanded = expand_narrowly(feature_map, self.pool, bucket(len(self.pool)))
        return self._expanded


def _candidates(
    available: np.ndarray, known: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """All of a small pool; of a large one the known rows and a draw that stands for the rest."""
    size = bucket(2 * len(known), CANDIDATES)
    if len(available) <= size:
        return np.arange(len(available)), np.ones(len(available), np.float32)
    drawn = np.flatnonzero(available)
    drawn = rng.choice(drawn, min(size - len(known), len(drawn)), replace=False)
    positions = np.union1d(drawn, known)
    return positions, available[positions].astype(np.float32)
