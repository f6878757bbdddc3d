"""The one command: `python -m benchmarks speed`, or a study such as `label_quality`."""

import argparse
import ast
import dataclasses
import json
import os
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import compare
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
    if options.command == "speed":
        _speed(options)
    else:
        study = import_module(f"benchmarks.{options.command}")
        if options.data is None and getattr(study, "NEEDS_DATA", True):
            raise SystemExit(f"{options.command} reads data sets; name their folder with --data")
        study.main(options.data, options.toy)


def _speed(options: argparse.Namespace) -> None:
    # Contenders run in processes of their own, and share the accelerator with this one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    runnable = [name for name, job in all_jobs().items() if options.data or not job.needs_data]
    matches = (name for word in options.jobs or [""] for name in _matching(word, runnable))
    names = list(dict.fromkeys(matches))
    if not names:
        raise SystemExit(f"no job matches {options.jobs}. The jobs: " + "; ".join(all_jobs()))
    timer = partial(measure, warm_seconds=0) if options.toy else partial(apart, measure)
    options.output.mkdir(parents=True, exist_ok=True)
    rows = []
    print(compare.table([]))
    for name in names:
        for scale in [TOY_SCALE] if options.toy else options.scales:
            for row in compare.compare(name, scale, options.data, timer, options.against):
                print(compare.line(row), flush=True)
                rows.append(row)
    results = compare.environment() | {"rows": [dataclasses.asdict(row) for row in rows]}
    (options.output / "speed.json").write_text(json.dumps(results, indent=1) + "\n")
    tables = [compare.table(rows)]
    if len({row.scale for row in rows}) > 1:
        tables.append(compare.scaling_table(rows))
        print("\n" + tables[-1])
    (options.output / "speed.md").write_text("\n\n".join(tables) + "\n")
    compare.plot_scaling(rows, options.output / "scaling.png")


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
        command.add_argument("--toy", action="store_true", help="tiny sizes: check that it runs")
    return parser


if __name__ == "__main__":
    main()
