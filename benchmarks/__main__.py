"""The one command: `python -m benchmarks speed`, or a study such as `label_quality`."""

import argparse
import ast
import dataclasses
import itertools
import json
import os
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import compare, devices
from benchmarks.measure import all_jobs, apart, measure

TOY_SCALE = 0.002


def studies() -> dict[str, str]:
    """Each module here with a `main(data, toy)`, and its summary. None is imported for this."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        module = ast.parse(path.read_text("utf-8"))
        if any(getattr(node, "name", None) == "main" for node in module.body):
            found[path.stem] = (ast.get_docstring(module) or "").partition("\n")[0]
    return found


def main(argv: list[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    devices.choose(options.device)
    if options.command == "speed":
        _speed(options)
    else:
        study = import_module(f"benchmarks.{options.command}")
        if options.data is None and getattr(study, "NEEDS_DATA", True):
            raise SystemExit(f"{options.command} reads data sets; name their folder with --data")
        if options.device:
            devices.check(options.device)
        study.main(options.data, options.toy)


def _speed(options: argparse.Namespace) -> None:
    names = _chosen_jobs(options)
    devices.check(options.device)
    if not options.toy:
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # or a first call would not be cold
    timer = partial(measure, warm_seconds=0) if options.toy else partial(apart, measure)
    options.output.mkdir(parents=True, exist_ok=True)
    rows, failed = [], []
    print(compare.table([]))
    try:
        for name, scale in itertools.product(names, [TOY_SCALE] if options.toy else options.scales):
            try:
                for row in compare.compare(name, scale, options.data, timer, options.against):
                    print(compare.line(row), flush=True)
                    rows.append(row)
            except Exception:
                traceback.print_exc()
                failed.append(f"{name} at scale {scale:g}")
    finally:
        _write(rows, failed, options.output)
    if failed:
        raise SystemExit(f"failed: {'; '.join(failed)}. The other rows are in {options.output}")


def _chosen_jobs(options: argparse.Namespace) -> list[str]:
    jobs = all_jobs()
    runnable = [name for name, job in jobs.items() if options.data or not job.needs_data]
    if unknown := [word for word in options.jobs if not _matching(word, runnable)]:
        raise SystemExit(
            f"no job matches {unknown}; some need --data. The jobs: " + "; ".join(jobs)
        )
    matches = (name for word in options.jobs or [""] for name in _matching(word, runnable))
    names = list(dict.fromkeys(matches))
    contenders = sorted({other for name in names for other in list(jobs[name].contenders)[1:]})
    if unknown := [peer for peer in options.against or [] if peer not in contenders]:
        raise SystemExit(f"these jobs have no contender {unknown}; choose from {contenders}")
    return names


def _write(rows: list[compare.Row], failed: list[str], folder: Path) -> None:
    if not rows:
        return
    results = {"rows": [dataclasses.asdict(row) for row in rows], "failed": failed}
    (folder / "speed.json").write_text(json.dumps(compare.environment() | results, indent=1) + "\n")
    tables = [compare.table(rows)]
    if len({row.scale for row in rows}) > 1:
        tables.append(compare.scaling_table(rows))
        print("\n" + tables[-1])
    (folder / "speed.md").write_text("\n\n".join(tables) + "\n")
    compare.plot_scaling(rows, folder / "scaling.png")


def _matching(word: str, names: list[str]) -> list[str]:
    return [word] if word in names else [name for name in names if word in name]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    speed = commands.add_parser("speed", help="time wsal_jax, the torch reference and the peers")
    speed.add_argument("jobs", nargs="*", help="the jobs to run: whole names, or parts of names")
    speed.add_argument("--scales", nargs="+", type=float, default=[1.0], help="multiples of rows")
    speed.add_argument(
        "--against", nargs="*", help="the other contenders, such as snorkel, torch or pure (all)"
    )
    speed.add_argument("-o", "--output", type=Path, default=Path("benchmark-results"))
    others = [
        commands.add_parser(name, help=about.replace("%", "%%"))
        for name, about in studies().items()
    ]
    for command in [speed, *others]:
        command.add_argument("--data", type=Path, help="folder of data sets")
        command.add_argument("--device", choices=["cpu", "gpu"], help="for both JAX and torch")
        command.add_argument("--toy", action="store_true", help="tiny sizes: check that it runs")
    return parser


if __name__ == "__main__":
    main()
