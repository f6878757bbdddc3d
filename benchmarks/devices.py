"""Put JAX and torch on one kind of device, and say where a contender ran."""

import os
import sys

from benchmarks.speed import OURS, PURE

_SETTINGS = {
    "cpu": {"JAX_PLATFORMS": "cpu", "REFERENCE_TORCH_DEVICE": "cpu"},
    "gpu": {"JAX_PLATFORMS": "cuda,cpu", "REFERENCE_TORCH_DEVICE": "cuda"},
}


def choose(device: str | None) -> None:
    """Settle the device of this process and of those that it starts. Call it before using JAX."""
    # Contenders run in processes of their own, and share the accelerator with this one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.update(_SETTINGS.get(device, {}))


def check(device: str | None) -> None:
    """Stop unless both libraries run on `device`, or without one, on the same kind of device."""
    import jax

    from reference_torch.devices import available_devices, default_device

    on_torch = default_device() if default_device() in available_devices() else "nothing"
    try:
        on_jax = jax.default_backend()
    except RuntimeError as error:
        raise SystemExit(f"{error}\n`make gpu` installs JAX's CUDA build") from error
    if {on_jax, str(on_torch).replace("cuda", "gpu")} != {device or on_jax}:
        raise SystemExit(
            f"JAX would run on {on_jax} and torch on {on_torch}. Pass --device cpu, or run "
            "`make gpu`, which installs the CUDA builds of both"
        )


def used_by(contender: str) -> tuple[str, float | None]:
    """The name of a contender's device, and the most megabytes that it held on an accelerator."""
    if contender.startswith((OURS, PURE)):
        import jax

        device = jax.devices()[0]
        peak = (device.memory_stats() or {}).get("peak_bytes_in_use")
        return device.device_kind, peak and peak / 1e6
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and (peak := torch.cuda.max_memory_allocated()):
        return torch.cuda.get_device_name(), peak / 1e6
    return "cpu", None
