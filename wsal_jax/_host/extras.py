"""Import optional dependencies, or say how to install them."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with the named extra of this package."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        python = ", on Python 3.14" if extra == "text" else ""  # ONNX Runtime has no later build
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with the {extra!r} extra{python}. "
            f'In your clone of wsal_jax, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
