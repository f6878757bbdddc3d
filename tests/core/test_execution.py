import gc
import os
import subprocess
import sys
import threading
import weakref
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from wsal_jax._core import jit
from wsal_jax._host import execution
from wsal_jax._host.cache import cache_folder
from wsal_jax._host.execution import host_call

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and permission bits")


@jit(static=["power"])
def raised(rows, power=1, *, factor=1.0):
    return rows, factor * rows**power


def run(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    command = [sys.executable, "-c", script]
    done = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_static_arguments_by_place_or_name_and_passed_arrays_are_not_copied(compilations):
    rows = np.full(3, 2, np.float32)
    assert host_call(raised)(rows)[0] is rows
    assert host_call(raised)(rows, 2)[1][0] == 4
    assert host_call(raised)(rows, power=3, factor=2.0)[1][0] == 16
    compilations.clear()
    assert host_call(raised)(rows + 1, power=3, factor=3.0)[1][0] == 81
    assert not compilations


def test_a_sum_over_a_product_with_a_constant_is_right_on_many_rows(rng):
    def summed(rows):
        return (rows @ jax.numpy.ones((128, 2))).sum(axis=1)

    rows = rng.standard_normal((20_480, 128), np.float32)
    np.testing.assert_allclose(host_call(summed)(rows), 2 * rows.sum(axis=1), atol=1e-3)


def test_compiled_code_is_freed_once_many_other_shapes_have_run():
    def identity(rows):
        return rows

    def programs():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    host_call(raised)(np.ones(5, np.float32), 2)
    first = weakref.ref(execution._program(identity, None, (), (), jax.devices()[0], False))
    before = programs()
    for size in range(execution.MAX_PROGRAMS):
        execution._program(identity, None, (), ((size,),), jax.devices()[0], False)
    assert programs() < before
    assert first() is None


def test_only_large_or_long_work_is_optimised(monkeypatch):
    seen = []
    monkeypatch.setattr(execution, "compiler_options", lambda _, optimize: seen.append(optimize))

    def total(rows):
        return rows.sum()

    host_call(total)(np.ones(4))
    host_call(total)(np.ones(execution.SMALL_CALL))
    host_call(total, optimize=True)(np.ones(4))
    list(execution.in_threads(host_call(total), np.ones((2, 5)), 1))
    assert seen == [False, True, True, True]


def test_an_accelerator_gets_one_thread_whole_arrays_and_no_cpu_options(monkeypatch):
    card = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 16 << 30})
    with jax.default_device("cpu"):
        assert execution.chunk_rows(1000) == 2048
    monkeypatch.setattr(execution.compat, "default_device", lambda: card)
    assert (execution.n_threads(), execution.chunk_rows(1000)) == (1, 1 << 20)
    assert execution.compiler_options(card) == {}
    too_large = np.broadcast_to(np.zeros(1), 1 << 30)
    assert execution.resident(too_large) is too_large
    assert execution.on_cpu(jax.device_put(np.ones(1), jax.devices("cpu")[0]))


def test_the_blas_limit_is_restored_when_threads_leave_in_the_order_they_came():
    def limits():
        return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}

    entered, released = threading.Event(), threading.Event()

    def second():
        with execution.one_blas_thread():
            entered.set()
            released.wait()

    with jax.default_device("cpu"), execution.one_blas_thread():
        pass  # loads the library
    with threadpool_limits(2, "blas"):
        thread = threading.Thread(target=second, daemon=True)
        with jax.default_device("cpu"), execution.one_blas_thread():
            thread.start()
            entered.wait()
            meanwhile = limits()
        released.set()
        thread.join()
        assert (meanwhile, limits()) == ({1}, {2})


@posix
def test_a_second_run_loads_its_programs_and_a_forked_child_is_refused(tmp_path):
    script = """
import os, jax, numpy as np
from wsal_jax._host.cache import cache_compilations
from wsal_jax._host.execution import host_call

jax.numpy.ones(2) + 1  # JAX has already looked for a cache, and found none
jax.monitoring.register_event_listener(lambda event, **_: print(event, flush=True))
cache_compilations()
host_call(jax.numpy.cumsum)(np.ones(3))
if os.fork() == 0:
    try:
        host_call(jax.numpy.cumsum)(np.ones(3))
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    first, second = (run(script, WSAL_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert "cache_hits" not in first
    assert "cache_hits" in second
    assert '"spawn"' in first
    assert (tmp_path / "compiled").stat().st_mode & 0o777 == 0o700


@posix
def test_a_cache_folder_that_others_can_write_to_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("WSAL_CACHE_DIR", str(tmp_path))
    cache_folder("shared").chmod(0o777)
    with pytest.raises(PermissionError, match="WSAL_CACHE_DIR"):
        cache_folder("shared")
