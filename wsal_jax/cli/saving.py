"""`--save`: write the model only together with the table, and only over an earlier model."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import wsal_jax as wsal
from wsal_jax._host.atomic import replacing


def check_model_path(options: Namespace, n_answers: int) -> None:
    """Refuse a path that holds anything but a model which `n_answers` can make again."""
    if (path := options.save) is None:
        return
    if path.resolve() in (options.table.resolve(), options.out.resolve()):
        raise ValueError(f"{path} is also a table of this run. Give --save another name.")
    if not path.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if not path.exists() or not path.stat().st_size:
        return
    advice = "Delete it, or give --save another name."
    try:
        earlier = wsal.load(path)
    except ValueError as error:
        raise ValueError(f"{path} is no model to replace ({error}) {advice}") from None
    if (n_held := len(getattr(earlier, "labelled", ()))) > n_answers:
        raise ValueError(
            f"{path} holds {n_held:,} answers, and {options.table} only {n_answers:,}. {advice}"
        )


@contextmanager
def saving(model: Any, options: Namespace) -> Iterator[None]:
    """Save `model` if the block, which writes the table, ends without error."""
    if options.save is None:
        yield
        return
    with replacing(options.save) as draft:
        wsal.save(model, draft)
        yield
