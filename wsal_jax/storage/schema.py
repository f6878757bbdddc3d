"""What the format says of one kind of object."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from wsal_jax.storage.codec import Record, check_fields


@dataclass(frozen=True)
class Schema:
    """The fields that a file holds for a class, and how they are taken from and put into it.

    Attributes:
        home: `module:Class`. It is in no file, so a class may move or change its name. None
            where `data.describe_data` knows the objects by what they can do.
        fields: The names of the fields, separated by spaces. A file must hold all of them.
        write: Maps an object to those of its fields that are not just its attributes.
        read: Maps the class and the fields to an object. By default they are its arguments.
        added: Further fields, which files of earlier releases lack. `read` has defaults for them.
    """

    home: str | None
    fields: str = ""
    write: Callable[[Any], dict[str, Any]] | None = None
    read: Callable[..., Any] | None = None
    added: str = ""

    @property
    def names(self) -> list[str]:
        return [*self.fields.split(), *self.added.split()]

    @property
    def cls(self) -> Any:
        """Imported only now, so that loading votes does not import JAX or scikit-learn."""
        if self.home is None:
            return None
        module, name = self.home.split(":")
        return getattr(import_module(module, "wsal_jax"), name)

    def fields_of(self, value: Any) -> dict[str, Any]:
        special = self.write(value) if self.write else {}
        return {n: special[n] if n in special else getattr(value, n) for n in self.names}

    def build(self, record: Record) -> Any:
        required = () if record.upgraded else self.fields.split()
        check_fields(record.kind, record.fields, required, self.names)
        return self.read(self.cls, **record.fields) if self.read else self.cls(**record.fields)


def require(condition: Any, what: str) -> None:
    """Raise an error unless the parts of `what` agree."""
    if not condition:
        raise ValueError(f"it is damaged: the parts of its {what} do not fit together")
