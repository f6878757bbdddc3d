"""What a regression remembers of its rows, so that fitting them in pieces is `blr.fit_model`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import jax
import numpy as np

from wsal_jax import blr
from wsal_jax._host.execution import host_call
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.streaming import in_float64
from wsal_jax._host.summaries import Rows, moments_of, summary_of
from wsal_jax.blr import streaming
from wsal_jax.blr.fitting import solve_model
from wsal_jax.blr.kernels import Nystrom
from wsal_jax.blr.polynomial import rescale
from wsal_jax.blr.subsampling import sample_rows

MAX_KEPT_ROWS = 20_000
MAX_HELD_BYTES = 1 << 28
"""Of a stream that can be read only once, this much is held to adapt the basis to."""
MAX_ROBUST_ENTRIES = 1 << 27
WIDE = 1000
"""From this many features on, the SVD is worth more than one BLAS thread."""

Reader = Callable[[], Iterable[Rows]]


@dataclass(frozen=True)
class Part:
    """The summary of one output, or of several that share their features and rows.

    Attributes:
        moments: Of the inputs, where the map follows them.
        max_residual: The mean residual variance past which a kernel's landmarks no longer serve.
    """

    feature_map: blr.FeatureMap
    summary: blr.Summary | None = None
    moments: blr.Moments | None = None
    max_residual: float | None = None


@dataclass(frozen=True)
class StreamingFit:
    """Summaries of the rows so far, or the rows themselves while the fit needs them.

    A robust fit always does. A kernel adapts afresh to all rows until there are `MAX_KEPT_ROWS`.
    From then on its features stay, and memory no longer grows.

    Attributes:
        groups, categorical: As for `blr.standardizer`.
        parts: One for all outputs, or one for each.
    """

    basis: blr.Basis
    prior: blr.Prior
    output_shape: tuple[int, ...]
    robust: blr.Robust | None = None
    groups: np.ndarray | None = None
    categorical: np.ndarray | None = None
    kept: Rows | None = None
    parts: tuple[Part, ...] = ()

    def plus(self, blocks: Iterable[Rows]) -> "StreamingFit":
        """The fit to these blocks of rows and the earlier ones."""
        if self.robust is not None:
            return replace(self, kept=self._all_rows(blocks))
        fit = self
        if not self.parts and not isinstance(self.basis, blr.Linear | blr.Polynomial):
            first, blocks = _readable_again(blocks)
            fit = self._adapted_to(first)
        for rows in blocks:
            fit = fit.plus([rows]) if fit.kept is not None else fit._added(rows)
        return fit

    def model(self) -> blr.Model:
        """The model of all rows so far."""
        if self.kept is not None and not self._takes_a_sample(len(self.kept.targets)):
            return self._fit_in_one_call(self.kept)
        kept = [] if self.kept is None else [self.kept]
        parts = self.parts or [self._adapted_part(lambda: kept, at) for at in self._outputs]
        models = [self._solved(part) for part in parts]
        if models[0].posterior.level.shape == self.output_shape:
            return models[0]
        return replace(jax.tree.map(lambda *leaves: np.stack(leaves), *models), separate=True)

    @property
    def _outputs(self) -> list[int | None]:
        return [*range(self.output_shape[0])] if self.output_shape else [None]

    def _takes_a_sample(self, n_rows: int) -> bool:
        is_kernel = isinstance(self.basis, blr.Kernel)
        return self.robust is None and is_kernel and n_rows > self._sample_size

    @property
    def _sample_size(self) -> int:
        return self.basis.max_landmarks if isinstance(self.basis, blr.Kernel) else MAX_KEPT_ROWS

    def _fit_in_one_call(self, kept: Rows) -> blr.Model:
        features, targets, weights = kept.padded()
        scaling = None if self.groups is None else self._scaling(moments_of(kept))
        fit_model = in_float64(blr.fit_model)
        model = fit_model(
            features, targets, self.basis, self.prior, weights, scaling, None, self.robust
        )
        if model.outliers is None:
            return model
        return replace(model, outliers=model.outliers[..., : len(kept.targets)])

    def _solved(self, part: Part) -> blr.Model:
        assert part.summary is not None
        arguments = self.basis, part.feature_map, part.summary, self.prior
        if part.summary.n_features < WIDE:
            return in_float64(solve_model)(*arguments)
        with jax.enable_x64(True):
            return jax.device_get(host_call(solve_model)(*arguments))

    def _scaling(self, moments: blr.Moments | None) -> blr.Scaling:
        inputs: Any = moments, self.groups, self.categorical
        return in_float64(blr.standardizer)(*inputs)

    def _all_rows(self, blocks: Iterable[Rows]) -> Rows:
        held, n_entries = [], 0
        for rows in chain([] if self.kept is None else [self.kept], blocks):
            n_rows, width = rows.features.shape
            n_entries += n_rows * (width + getattr(self.basis, "max_landmarks", 0))
            if n_entries > MAX_ROBUST_ENTRIES:
                raise ValueError(
                    f"a robust fit holds all rows' features, up to {MAX_ROBUST_ENTRIES:,} numbers, "
                    "and these rows have more. Pass a sample of them, or leave robust off."
                )
            held.append(Rows.joined([rows]))
        return Rows.joined(held)

    def _adapted_to(self, blocks: Iterable[Rows]) -> "StreamingFit":
        def read() -> Iterable[Rows]:
            return chain([] if self.kept is None else [self.kept], blocks)

        if sum(len(rows.targets) for rows in read()) <= MAX_KEPT_ROWS:
            return replace(self, kept=Rows.joined(read()))
        parts = (self._adapted_part(read, at) for at in self._outputs)
        return replace(self, kept=None, parts=tuple(map(self.guarded, parts)))

    def _adapted_part(self, read: Reader, output: int | None) -> Part:
        """Three passes: for the scaling, for the basis's sample, and for the summary."""
        moments, is_used, summary = None, [], None
        for rows in (block.output(output) for block in read()):
            moments = moments_of(rows, moments)
            is_used.append(rows.weights > 0)
        sample = self._sample(read, np.concatenate(is_used)).output(output).padded()
        feature_map = in_float64(blr.adapt)(self.basis, self._scaling(moments), *sample, self.prior)
        for block in read():
            summary = summary_of(block.output(output), feature_map, summary)
        return Part(feature_map, summary)

    def _sample(self, read: Reader, is_used: np.ndarray) -> Rows:
        """The rows that the basis would draw from all."""
        size, seed = self._sample_size, getattr(self.basis, "seed", 0)
        drawn = in_float64(sample_rows)(pad_rows(is_used, bucket(len(is_used))), size, seed)
        positions, start, taken = drawn[0][drawn[1]], 0, []
        for rows in read():
            inside = (positions >= start) & (positions < start + len(rows.targets))
            taken.append(rows.take(positions[inside] - start))
            start += len(rows.targets)
        if start != len(is_used):
            raise ValueError(
                f"the batches had {len(is_used):,} rows when first read, and then {start:,}. "
                "If they can be read only once, pass iter(batches)."
            )
        return Rows.joined(taken)

    def guarded(self, part: Part) -> Part:
        """Let what the landmarks leave out double, or grow by a hundredth of the noise."""
        if not isinstance(part.feature_map, Nystrom):
            return part
        # Without noise, the floor keeps rounding and a few rare rows from looking like drift.
        allowance = max(0.01 / float(self._solved(part).posterior.ratio.max()), 1e-5)
        return replace(part, max_residual=float(2 * _mean_residual(part) + allowance))

    def _added(self, rows: Rows) -> "StreamingFit":
        parts = self.parts or (Part(blr.Identity()),)
        summary = parts[0].summary
        if (self.output_shape if summary is None else summary.output_shape) == self.output_shape:
            if not np.isnan(rows.targets).any():
                return replace(self, parts=(self._added_to(parts[0], rows),))
            split = in_float64(streaming.output_summary)
            parts = tuple(
                replace(parts[0], summary=summary and split(summary, at))
                for at in range(self.output_shape[0])
            )
        added = (self._added_to(part, rows.output(at)) for at, part in enumerate(parts))
        return replace(self, parts=tuple(added))

    def _added_to(self, part: Part, rows: Rows) -> Part:
        if isinstance(self.basis, blr.Polynomial):
            part = self._rescaled(part, rows)
        part = replace(part, summary=summary_of(rows, part.feature_map, part.summary))
        if part.max_residual is not None and _mean_residual(part) > part.max_residual:
            raise ValueError(
                "these rows lie away from the earlier ones, as in a sorted stream, and the "
                "kernel's landmarks can no longer move. Shuffle the rows, or pass them all to fit, "
                "or to fit_batches as a list or anything else that can be read more than once."
            )
        return part

    def _rescaled(self, part: Part, rows: Rows) -> Part:
        """A polynomial's summary so far, standardised by all rows including these."""
        moments, no_rows = moments_of(rows, part.moments), rows.take(slice(0)).padded()
        scaling = in_float64(blr.standardizer)(moments)
        maps: Any = (
            part.feature_map,
            in_float64(blr.adapt)(self.basis, scaling, *no_rows, self.prior),
        )
        return Part(maps[1], part.summary and in_float64(rescale)(part.summary, *maps), moments)


def _mean_residual(part: Part) -> float:
    arguments: Any = part.feature_map, part.summary
    return float(in_float64(streaming.mean_residual_variance)(*arguments))


def _readable_again(blocks: Iterable[Rows]) -> tuple[Iterable[Rows], Iterable[Rows]]:
    """As many of the blocks as can be read several times, and the rest."""
    if isinstance(blocks, list):
        return blocks, ()
    held: list[Rows] = []
    rest, n_bytes = iter(blocks), 0
    for rows in rest:
        n_bytes += sum(part.nbytes for part in rows)
        if n_bytes > MAX_HELD_BYTES:
            return ([*held, rows], rest) if isinstance(blocks, Iterator) else (blocks, ())
        held.append(Rows.joined([rows]))  # a copy, since a reader may use its buffer again
    return held, ()
