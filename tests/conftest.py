import gc
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

# Tests run small inputs once, so compiling takes longer than running: optimise less.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the other cores run other tests
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("MPLBACKEND", "Agg")
# Workers and the processes that tests start inherit this folder, and so compile a program once.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _COMPILED = tempfile.TemporaryDirectory(prefix="wsal-tests-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _COMPILED.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.03"

import jax
import numpy as np
import pytest
import torch
from hypothesis import settings

from reference_torch.devices import available_devices, supports
from tests import shapes

shapes.install()
jax.config.update("jax_numpy_rank_promotion", "raise")
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
TOLERANCE = {"float64": 1e-9, "float32": 2e-4}


def pytest_addoption(parser):
    parser.addoption("--device", choices=["gpu"], help="stop unless JAX and torch both see a card")


def pytest_configure(config):
    if config.getoption("device") and not (
        jax.default_backend() == "gpu" and torch.cuda.is_available()
    ):
        raise pytest.UsageError(f"--device gpu, but {_devices()}. `make gpu` installs CUDA builds")
    # A program that another worker is still writing is compiled again.
    config.addinivalue_line("filterwarnings", "ignore:Error reading persistent compilation cache")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(_devices())


def _devices():
    on_torch = ", ".join(map(str, available_devices()))
    return f"JAX runs on {jax.devices()[0].device_kind} and torch on {on_torch}"


def pytest_collection_modifyitems(items):
    slow = set((ROOT / "tests" / "slow.txt").read_text("utf-8").splitlines())
    for item in items:
        name = item.nodeid.removeprefix("tests/")
        if slow & {name, name.partition("[")[0]}:
            item.add_marker("slow")


def pytest_collection_finish():
    """Tracing makes much garbage. Spare each collection the objects of all the imports."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True, scope="module")
def _room_for_compiled_code():
    """Each compiled kernel holds memory maps, and Linux allows a process about 65,000."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()


@pytest.fixture(autouse=True, scope="session")
def _temporary_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WSAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def data_folder():
    """Public data sets, which are kept outside the repository."""
    folder = Path(os.environ.get("WSAL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no data folder; set WSAL_DATA")
    return folder


@pytest.fixture
def compilations():
    """A list that gains an entry whenever JAX traces or compiles. Clear it after warming up."""
    seen = []

    def record(event, duration, **details):
        if event.startswith("/jax/core/compile/"):
            seen.append((event, details))

    jax.monitoring.register_event_duration_secs_listener(record)
    yield seen
    jax.monitoring.unregister_event_duration_listener(record)


@pytest.fixture
def uploads(capfd):
    """A function that gives the shapes of the arrays sent to the device since its last call."""

    def since():
        shapes = re.findall(r"host-to-device transfer: .*?\[([\d,]*)\]", capfd.readouterr().err)
        return [tuple(map(int, filter(None, shape.split(",")))) for shape in shapes]

    jax.config.update("jax_transfer_guard_host_to_device", "log_explicit")  # for all threads
    yield since
    jax.config.update("jax_transfer_guard_host_to_device", "allow")


@dataclass(frozen=True)
class Parity:
    """Gives one NumPy array to both libraries at one precision, and compares their answers."""

    device: torch.device
    dtype: str

    def numpy(self, array):
        array = np.asarray(array)
        return array.astype(self.dtype) if array.dtype.kind == "f" else array

    def jax(self, array):
        return jax.numpy.asarray(self.numpy(array))

    def torch(self, array):
        return torch.tensor(self.numpy(array), device=self.device)

    def close(self, ours, reference):
        """Assert agreement to TOLERANCE, relative to the largest entry of the reference."""
        reference = torch.as_tensor(reference).detach().cpu().numpy()
        assert np.isfinite(reference).all()
        assert np.shape(ours) == reference.shape
        tolerance = TOLERANCE[self.dtype] * max(np.abs(reference).max(), 1e-3)
        np.testing.assert_allclose(ours, reference, rtol=0, atol=tolerance)


@pytest.fixture(
    params=[
        Parity(device, dtype)
        for device in available_devices()
        for dtype in TOLERANCE
        if supports(device, getattr(torch, dtype))
    ],
    ids=lambda parity: f"jax:{jax.default_backend()}-torch:{parity.device}-{parity.dtype}",
)
def parity(request):
    with jax.enable_x64(request.param.dtype == "float64"):
        yield request.param
