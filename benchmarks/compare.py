"""Run speed jobs for every contender, check that their answers agree, and tabulate the ratios."""

import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks.measure import Measurement, all_jobs
from benchmarks.speed import OURS

PACKAGES = ["wsal_jax", "jax", "numpy", "torch", "scikit-learn"]
PEERS = [
    "snorkel",
    "crowd-kit",
    "scikit-activeml",
    "bmdal_reg",
    "botorch",
    "ppi-python",
    "fastembed",
]

Measure = Callable[[str, str, float, Path | None], Measurement]


@dataclass(frozen=True)
class Row:
    """One contender's figures on one job, and how many times faster wsal_jax was."""

    job: str
    scale: float
    contender: str
    cold: float
    warm: float
    peak_megabytes: float
    agrees: bool | None = None
    cold_ratio: float | None = None
    warm_ratio: float | None = None
    target: float | None = None
    allowed_megabytes: float | None = None
    device: str = "cpu"
    device_megabytes: float | None = None


def compare(
    name: str, scale: float, data: Path | None, measure: Measure, against: list[str] | None = None
) -> Iterator[Row]:
    """A row for each installed contender. One whose answer differs from ours gets no ratio."""
    job = all_jobs()[name]
    ours = measure(name, OURS, scale, data)
    inputs = job.inputs(scale, data)
    allowed = (4 * _bytes(inputs) + _bytes(ours.answer)) / 1e6 + 500
    figures = ours.cold, ours.warm, ours.peak_megabytes
    yield Row(name, scale, OURS, *figures, allowed_megabytes=allowed, **_device(ours))
    others = list(job.contenders)[1:]
    for contender in (other for other in others if against is None or other in against):
        try:
            theirs = measure(name, contender, scale, data)
        except ModuleNotFoundError as error:
            print(f"{name}: skipped {contender}, as {error.name} is not installed", file=sys.stderr)
            continue
        agrees = bool(job.agree(inputs, ours.answer, theirs.answer))
        rest = (job.repeats.get(contender, 1) - 1) * theirs.warm
        cold, warm = theirs.cold + rest, theirs.warm + rest
        ratios = (cold / ours.cold, warm / ours.warm) if agrees else (None, None)
        figures = cold, warm, theirs.peak_megabytes
        target = job.targets.get(contender)
        yield Row(name, scale, contender, *figures, agrees, *ratios, target, **_device(theirs))


def _device(measured: Measurement) -> dict:
    return {"device": measured.device, "device_megabytes": measured.device_megabytes}


def table(rows: Iterable[Row]) -> str:
    """The rows in Markdown."""
    lines = [
        "| job | scale | by | on | cold s | warm s | added MB | cold ratio | warm ratio | target |",
        "|---|--:|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    return "\n".join(lines + [line(row) for row in rows])


def line(row: Row) -> str:
    """One line of `table`."""
    ratios = [f"{_digits(r)}x" if r else "" for r in (row.cold_ratio, row.warm_ratio, row.target)]
    if row.agrees is False:
        ratios[1] = "answers differ"
    elif row.target and row.warm_ratio and row.warm_ratio < row.target:
        ratios[2] += ", missed"
    memory = f"{row.peak_megabytes:.0f}"
    if row.allowed_megabytes:
        memory += f" of {row.allowed_megabytes:.0f}"
    if row.device_megabytes:
        memory += f", and {row.device_megabytes:.0f} on the device"
    times = row.device, _digits(row.cold), _digits(row.warm), memory
    return "| " + " | ".join([row.job, f"{row.scale:g}", row.contender, *times, *ratios]) + " |"


def scaling_table(rows: list[Row]) -> str:
    """From a run at several scales: how our time grows, and where a cold run overtakes a peer."""
    lines = ["| job | rows grew | our warm time grew | cold run is ahead of |", "|---|--:|--:|---|"]
    for job in dict.fromkeys(row.job for row in rows):
        own = sorted((row for row in rows if row.job == job), key=lambda row: row.scale)
        ours = [row for row in own if row.contender == OURS]
        if len(ours) < 2:  # the job failed at its other scales
            continue
        before, last = ours[-2:]
        peers: dict[str, list[Row]] = {}
        for row in (row for row in own if row.cold_ratio):
            peers.setdefault(row.contender, []).append(row)
        ahead = [f"{peer} {_break_even(theirs)}" for peer, theirs in peers.items()]
        growth = f"{last.scale / before.scale:g}x", f"{_digits(last.warm / before.warm)}x"
        lines.append("| " + " | ".join([job, *growth, "; ".join(ahead)]) + " |")
    return "\n".join(lines)


def _break_even(rows: list[Row]) -> str:
    """The scale from which the cold ratio stays above 1, interpolated on logarithmic axes."""
    behind = [index for index, row in enumerate(rows) if row.cold_ratio < 1]
    if not behind:
        return f"from scale {rows[0].scale:g} or less"
    if behind[-1] == len(rows) - 1:
        return f"at no scale up to {rows[-1].scale:g}"
    pair = rows[behind[-1] : behind[-1] + 2]
    ratios, scales = np.log([(row.cold_ratio, row.scale) for row in pair]).T
    return f"from scale {np.exp(np.interp(0, ratios, scales)):.2g}"


def environment() -> dict[str, object]:
    """The hardware and the versions behind a run."""
    import jax

    installed = {
        found.name.lower().replace("_", "-"): found.version for found in metadata.distributions()
    }
    return {
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "devices": [device.device_kind for device in jax.devices()],
        "python": platform.python_version(),
        "versions": {name: installed.get(name.replace("_", "-")) for name in PACKAGES + PEERS},
    }


def plot_scaling(rows: list[Row], path: Path) -> None:
    """Time against size for each job: warm solid, cold dashed."""
    from matplotlib.figure import Figure

    jobs = list(dict.fromkeys(row.job for row in rows))
    n_columns = min(len(jobs), 3)
    n_rows = -(-len(jobs) // n_columns)
    figure = Figure((4.5 * n_columns, 3.2 * n_rows), layout="constrained")
    for index, job in enumerate(jobs):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        for contender in dict.fromkeys(row.contender for row in rows if row.job == job):
            own = [row for row in rows if (row.job, row.contender) == (job, contender)]
            scales = [row.scale for row in own]
            (warm,) = axes.loglog(scales, [row.warm for row in own], "o-", label=contender)
            axes.loglog(scales, [row.cold for row in own], ".--", color=warm.get_color())
        axes.set(title=job, xlabel="multiple of the usual rows", ylabel="seconds (dashed: cold)")
        axes.legend()
    figure.savefig(path, dpi=100)


def _bytes(data: object) -> int:
    import jax

    def size(leaf: object) -> int:
        if hasattr(leaf, "memory_usage"):
            return int(np.sum(leaf.memory_usage(deep=True)))
        if hasattr(leaf, "indices"):
            return leaf.data.nbytes + leaf.indices.nbytes
        return getattr(leaf, "nbytes", 0)

    return sum(map(size, jax.tree.leaves(data)))


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
