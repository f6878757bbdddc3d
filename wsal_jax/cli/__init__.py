"""The `wsal` command. A subcommand is imported only when it runs, so that help is quick."""

import atexit
import gc
import io
import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

import wsal_jax
from wsal_jax.cli.options import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console may lack a class name's letters
            stream.reconfigure(errors="backslashreplace")
    options = parse(sys.argv[1:] if argv is None else argv)
    options.owns_process = argv is None
    if options.owns_process:
        # Imports, tracing and rows make millions of objects and few cycles. Searching them again
        # and again, and once more at exit, took a fifth of a short run.
        gc.set_threshold(50_000, 20, 100)
        atexit.register(gc.freeze)
    try:
        import_module(f"{__name__}.{options.command}").run(options)
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"wsal {options.command}: error: {with_flags(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def start_jax(options: Namespace) -> None:
    """Keep compiled programs for the next run, unless a caller's own process would change."""
    if options.owns_process:
        with suppress(OSError):  # without a cache folder, a run is only slower
            wsal_jax.cache_compilations()


def with_flags(message: str) -> str:
    """A message of the library, with its keywords spelled as the command's options."""
    message = re.sub(r"\bclass_prior\b=?", "--prior", message)
    message = re.sub(r"\. Give probabilities to Votes\.from_soft", ". Correct it", message)
    message = re.sub(r"\bembed=True", "--embed", message)
    message = re.sub(r"(?<![\w-])text='([^']*)'", r"--text '\1'", message)
    return re.sub(r"(?<![\w-])(classes|abstain|text|embed)=(-?\d)?", _flag, message)


def _flag(match: re.Match[str]) -> str:
    return f"--{match[0]}" if match[2] else f"--{match[1]}"
