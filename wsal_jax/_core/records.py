"""Frozen dataclasses that JAX can trace: the settings, states and results of the pure tier."""

import dataclasses
import functools
import threading
from typing import Any, dataclass_transform

import jax

_registering = threading.Lock()


def static(**options: Any) -> Any:
    """Mark a field of a `pytree` as structure: hashable, and recompiled for when it changes.

    Args:
        **options: Passed to `dataclasses.field`, such as `default=`.
    """
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def pytree[T](cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass whose fields JAX can trace.

    A field is traced, so that `vmap` and `grad` act on it and a new value compiles nothing, unless
    it is marked `static`. Two instances share compiled code only if they have the same class, the
    same static fields and the same attributes set by a constructor of their own. A subclass
    becomes a pytree too, with or without the decorator.

    Example:
        >>> @pytree
        ... class Smoothing:
        ...     strength: float = 1.0
        ...     steps: int = static(default=10)
        >>> jax.tree.leaves(Smoothing(2.0))
        [2.0]
    """
    if "__dataclass_fields__" not in vars(cls):
        _make_dataclass(cls)
    _register(cls)
    return cls


def _make_dataclass(cls: Any) -> None:
    inherits_constructor = cls.__setattr__ is _set_once and not vars(cls).get("__annotations__")
    has_constructor = "__init__" in vars(cls) or inherits_constructor
    dataclasses.dataclass(cls, init=not has_constructor, frozen=True, eq=False)
    if has_constructor:
        cls.__setattr__ = _set_once
    if "__eq__" not in vars(cls):
        cls.__eq__ = lambda one, other: type(one) is type(other) and _state(one) == _state(other)
        cls.__hash__ = lambda record: hash(_state(record))

    @functools.wraps(cls.__init__)  # `inspect.signature` reads this in place of the constructor
    def new(made: Any, *args: Any, **kwargs: Any) -> Any:
        if made is not cls:
            with _registering:
                if not jax.tree_util.is_tree_node(made):
                    pytree(made)
        return object.__new__(made)

    cls.__new__ = staticmethod(new)


def _register(cls: Any) -> None:
    """Not by `register_dataclass`, which knows no attributes but the fields."""
    fields = dataclasses.fields(cls)
    fixed = [field.name for field in fields if field.metadata.get("static")]
    traced = [field.name for field in fields if field.name not in fixed]
    keys = [jax.tree_util.GetAttrKey(name) for name in traced]

    def flatten(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
        structure = cls, _attributes(record), *[getattr(record, name) for name in fixed]
        return [getattr(record, name) for name in traced], structure

    def flatten_with_keys(record: Any) -> tuple[list[Any], tuple[Any, ...]]:
        children, structure = flatten(record)
        return list(zip(keys, children, strict=True)), structure

    def unflatten(structure: Any, children: Any) -> Any:
        # Not by the constructor: JAX also rebuilds records from batches and from placeholders.
        record = object.__new__(cls)
        vars(record).update(zip(fixed + traced, (*structure[2:], *children), strict=True))
        vars(record).update(structure[1])
        return record

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def _attributes(record: Any) -> tuple[tuple[str, Any], ...]:
    """What a constructor has set besides the fields."""
    if vars(record).keys() <= record.__dataclass_fields__.keys():
        return ()
    found = []
    for name in sorted(vars(record).keys() - record.__dataclass_fields__.keys()):
        if isinstance(getattr(type(record), name, None), functools.cached_property):
            continue
        try:
            hash(value := vars(record)[name])
        except TypeError:
            raise TypeError(
                f"{type(record).__name__}.{name} is neither a field nor hashable, so JAX cannot "
                f"tell instances apart. Declare it in the class body, as `{name}: jax.Array`"
            ) from None
        found.append((name, value))
    return tuple(found)


def _state(record: Any) -> tuple[Any, ...]:
    fields = [getattr(record, field.name) for field in dataclasses.fields(record) if field.compare]
    return *fields, _attributes(record)


def _set_once(record: Any, name: str, value: Any) -> None:
    if name in vars(record):
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")
    vars(record)[name] = value
