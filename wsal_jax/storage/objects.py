"""Objects as records, and back. Only the kinds in `kinds.py` are ever built."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from wsal_jax.storage.codec import Named, Record, map_records
from wsal_jax.storage.data import describe_data
from wsal_jax.storage.kinds import KINDS

_OPTIMIZERS = ("adagrad", "adam", "adamw", "lbfgs", "lion", "rmsprop", "sgd")
_KIND_OF = {schema.home.partition(":")[2]: kind for kind, schema in KINDS.items() if schema.home}


class MissingFunctionError(ValueError):
    """The saved object needs a function that `load` was not given."""


class Describer:
    """Gives the record of an object, or the name of a function."""

    def __init__(self) -> None:
        self._functions: dict[str, Any] = {}

    def __call__(self, value: Any, place: str) -> Record | Named | None:
        kind = _KIND_OF.get(type(value).__name__)
        if kind and KINDS[kind].cls is type(value):  # a user's subclass may hold more
            return Record(kind, KINDS[kind].fields_of(value))
        return describe_data(value) or (self._named(value, place) if callable(value) else None)

    def _named(self, function: Any, place: str) -> Named:
        name = _name(function)
        if name in _OPTIMIZERS and function is _optimizer(name):
            return Named("optimizer", name)
        if self._functions.setdefault(name, function) != function:
            raise ValueError(
                f"cannot save {place}: functions are saved by name, and two are called {name!r}. "
                "Define each with def, under a name of its own."
            )
        return Named("function", name)


def build(value: Any, functions: Sequence[Callable[..., Any]]) -> Any:
    """`value` with an object in place of each record, and a function in place of each name."""
    given = {_name(function): function for function in functions}

    def built(entry: Record | Named) -> Any:
        match entry:
            case Record(kind) if kind in KINDS:
                return KINDS[kind].build(entry)
            case Named("optimizer", name) if name in _OPTIMIZERS:
                return _optimizer(name)
            case Named("function", name) if name in given:
                return given[name]
            case Named("function", name):
                raise MissingFunctionError(
                    f"the saved object uses your own {name}, and a file holds no code. "
                    f"Pass it after the path: wsal.load(path, {name})"
                )
        unknown = entry.kind if isinstance(entry, Record) else entry.name
        raise ValueError(
            f"it holds a {unknown!r}, which is none of this library's saved types. It is damaged, "
            "or was written by a newer wsal_jax: upgrade"
        )

    return map_records(built, value)


def _name(function: Any) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _optimizer(name: str) -> Any:
    return getattr(import_module("optax"), name)
