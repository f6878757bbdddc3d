"""The file: an uncompressed zip of `manifest.json` and one `.npy` member for each array."""

import json
import math
import os
import zipfile
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from wsal_jax import __version__
from wsal_jax._host.atomic import replacing
from wsal_jax.storage.codec import Encoder, check_fields, decode
from wsal_jax.storage.objects import Describer, MissingFunctionError, build
from wsal_jax.storage.version_1 import upgrade

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write an estimator, a learner or an audit in mid-run, votes, rules or settings to `path`.

    The file takes the place of an older one only once it is whole. It holds no code: a function of
    your own is saved by name, and you pass it to `load`.
    """
    encoder = Encoder(Describer())
    manifest = {
        "format": "wsal_jax",
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "object": encoder.encode(obj, type(obj).__name__),
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(MANIFEST, json.dumps(manifest))
        for index, array in enumerate(encoder.arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(2, 0), allow_pickle=False)


def load(path: str | os.PathLike[str], *functions: Callable[..., Any]) -> Any:
    """Read what `save` wrote. Nothing in the file is run.

    If the saved object used functions of your own, such as a basis, pass them after the path.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_sizes(archive, os.fstat(file.fileno()).st_size)
                manifest = json.loads(archive.read(MANIFEST))
                _check_version(manifest)
                value = decode(manifest["object"], cache(lambda at: _read_array(archive, at)))
            return build(upgrade(value) if manifest["version"] == 1 else value, functions)
        except MissingFunctionError:
            raise
        except ValueError as error:
            raise ValueError(f"cannot load {path}: {error}") from error
        except _DAMAGE as error:
            raise ValueError(
                f"cannot load {path}: it is truncated or damaged, or was not written by wsal.save "
                f"({type(error).__name__}: {error})"
            ) from error


_DAMAGE = (
    zipfile.BadZipFile,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
)


def _check_sizes(archive: zipfile.ZipFile, file_size: int) -> None:
    """Members are stored as they are, so loading never needs much more memory than the file has."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it is compressed, so it was not written by wsal.save")
    if sum(max(member.file_size, member.compress_size) for member in members) > file_size:
        raise ValueError("it claims more data than it holds")


def _check_version(manifest: dict[str, Any]) -> None:
    if manifest.get("format") != "wsal_jax":
        raise ValueError("it was not written by wsal.save")
    if manifest["version"] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {manifest['version']}, and this wsal_jax reads up to version "
            f"{FORMAT_VERSION}. Upgrade to wsal_jax {manifest['written_by']} or newer"
        )
    check_fields("manifest", manifest, ("format", "version", "written_by", "object"))


def _read_array(archive: zipfile.ZipFile, position: int) -> np.ndarray:
    name = f"{position}.npy"
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_2_0(member)
        held = archive.getinfo(name).file_size - member.tell()
        if math.prod(shape) * max(dtype.itemsize, 1) != held:
            raise ValueError(f"it claims a {dtype} array of shape {shape} in {held} bytes")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)
