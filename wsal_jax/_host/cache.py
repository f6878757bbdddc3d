"""The user's private cache folder, and compiled programs kept there between runs."""

import os
from pathlib import Path

from wsal_jax._host.garbage import collection_paused

MAX_BYTES = 64 << 20


def cache_folder(name: str) -> Path:
    """The folder `name` in the user's cache or in `WSAL_CACHE_DIR`, open to its owner alone."""
    from platformdirs import user_cache_path

    root = os.environ.get("WSAL_CACHE_DIR") or user_cache_path("wsal_jax", appauthor=False)
    return _private(Path(root) / name)


def cache_compilations(
    folder: str | os.PathLike[str] | None = None, max_bytes: int = MAX_BYTES
) -> Path:
    """Keep compiled programs on disk, so that the next run of a script does not compile them.

    This turns on JAX's persistent cache for the whole process, for small programs too. Call it
    before the first fit. If JAX already has a cache folder, such as `JAX_COMPILATION_CACHE_DIR`,
    and no `folder` is given, nothing changes.

    Args:
        folder: By default `compiled` in the user's cache folder, or in `WSAL_CACHE_DIR` if that is
            set. Whoever can write there can run code as you, so it is made private.
        max_bytes: Past this size, the programs that were used longest ago are deleted.

    Returns:
        The folder in use.
    """
    with collection_paused():
        import jax
        from jax.experimental.compilation_cache import compilation_cache

    if max_bytes < 1:
        raise ValueError(f"max_bytes must be positive; got {max_bytes}")
    if folder is None and (configured := jax.config.values["jax_compilation_cache_dir"]):
        return Path(configured)
    path = cache_folder("compiled") if folder is None else _private(Path(folder))
    jax.config.update("jax_compilation_cache_dir", str(path))
    jax.config.update("jax_compilation_cache_max_size", max_bytes)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.reset_cache()  # JAX reads these settings once, when it first compiles
    return path


def _private(folder: Path) -> Path:
    """Make the folder, or check that nobody else could have written to it."""
    folder = folder.expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name == "posix":
        found = folder.stat()
        if found.st_uid != os.getuid() or found.st_mode & 0o022:
            raise PermissionError(
                f"other users can write to the cache folder {folder}, so it cannot be trusted. "
                "Delete it, or set WSAL_CACHE_DIR to a folder of your own"
            )
        folder.chmod(0o700)
    return folder
