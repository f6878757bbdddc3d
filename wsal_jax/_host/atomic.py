"""Write a file so that a crash or a full disk leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` if the block ends without error.

    The draft ends in the suffixes of `path`, by which writers choose a format.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    # Not from `tempfile`: on Windows, a file keeps the owner-only rights of the folder it made.
    draft = target.with_name(f".wsal-{secrets.token_hex(8)}{''.join(Path(path).suffixes[-2:])}")
    rights = target.stat().st_mode & 0o777 if target.exists() else 0o666
    draft.touch(rights | 0o600, exist_ok=False)
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
