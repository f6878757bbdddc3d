"""Read a regressor's features, targets and weights, and say what is wrong with them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from wsal_jax._host.alignment import check_aligned, read_frame
from wsal_jax._host.features import as_features, as_numbers, check_finite
from wsal_jax._host.progress import progress
from wsal_jax._host.settings import read_weights
from wsal_jax._host.summaries import Rows, with_width
from wsal_jax.estimators.regression_settings import Function, apply_function
from wsal_jax.features import Featurizer
from wsal_jax.features.columns import MOST_CATEGORIES

Batch = Sequence[Any]


@dataclass(frozen=True)
class Reader:
    """Makes rows like the first batch's: coded, mapped by `function`, `n_padded` zeros wider."""

    featurizer: Featurizer
    function: Function
    output_shape: tuple[int, ...]
    n_padded: int = 0

    @staticmethod
    def like(X: Any, y: Any, function: Function) -> "Reader":
        frame, outputs = read_frame(X), _read_targets(y).shape[1:]
        if frame and not all(d.is_numeric() or d == nw.Boolean for d in frame[0].schema.values()):
            return Reader(Featurizer.fit(X, missing=False, sparse=False)[0], function, outputs)
        features, names = as_features(X, finite=False)
        return Reader(Featurizer.of_numbers(features.shape[1], names), function, outputs)

    def features(self, X: Any, first_row: int = 0) -> np.ndarray:
        """Without the padding."""
        coder = self.featurizer
        if coder.table is not None:
            return apply_function(self.function, coder(X))
        features, names = as_features(
            X, like=(coder.n_features_in, coder.feature_names_in), finite=False
        )
        check_finite(features, "features", names, first_row)
        return apply_function(self.function, features)

    def rows(self, batch: Batch, first_row: int = 0) -> Rows:
        X, y, weights = (*batch, None)[:3]
        check_aligned(X=X, y=y, sample_weight=weights)
        features, targets = self.features(X, first_row), _read_targets(y, first_row)
        if targets.shape != (expected := (len(features), *self.output_shape)):
            raise ValueError(
                f"y has shape {targets.shape}, and should have {expected}. Pass one number for "
                "each row, or one column for each output, and the same outputs every time."
            )
        if self.featurizer.table is not None:
            self._check_categories(X, first_row)
        features = with_width(features, features.shape[1] + self.n_padded)
        return Rows(features, targets, read_weights(weights, len(features)))

    def _check_categories(self, X: Any, first_row: int) -> None:
        """A later batch's new category has no column, so it could not be learned."""
        coder, codes = self.featurizer, self.featurizer(X)
        for group, column in enumerate(coder.table.columns if coder.table else ()):
            if 0 < len(column.categories) < MOST_CATEGORIES:
                for row in np.flatnonzero(~codes[:, coder.groups == group].any(axis=1))[:1]:
                    raise ValueError(
                        f"row {first_row + row} of column {column.name!r} holds a category that "
                        "the first batch lacks. Put each in the first batch, or pass all to fit."
                    )


@dataclass
class Batches:
    """The rows of each batch: at first those of `started`, and when read again, of `source`."""

    reader: Reader
    started: Iterable[Batch]
    source: Iterable[Batch]

    def __iter__(self) -> Iterator[Rows]:
        batches, self.started, first_row = self.started, self.source, 0
        for batch in progress(batches, "fitting batches"):
            rows = self.reader.rows(batch, first_row)
            first_row += len(rows.targets)
            yield rows


def _read_targets(y: Any, first_row: int = 0) -> np.ndarray:
    """A number for each row, or a row of several, of which some may be missing."""
    if y is None:
        raise ValueError("the fit requires y to be passed, but the target y is None.")
    targets = as_numbers(y, "labels")
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise ValueError(f"y has shape {targets.shape}. Pass (rows,) or (rows, outputs).")
    are_several = targets.shape[1:] > (1,)
    known = np.where(np.isnan(targets), 0, targets) if are_several else targets
    check_finite(known, "labels", first_row=first_row)
    return targets
