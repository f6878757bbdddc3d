"""Several devices and several processes give the one-device result."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.sweeps import spread
from wsal_jax.sweeps import gather_rows, shard_rows


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run_side_by_side(commands):
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"JAX_PLATFORMS": "cpu"}}
    module = [sys.executable, "-m", spread.__name__]
    processes = [subprocess.Popen([*module, *map(str, words)], **options) for words in commands]
    try:
        assert [process.wait(300) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


def test_four_devices_and_two_processes_give_the_one_device_result(tmp_path):
    four, *pair = (tmp_path / f"{name}.npz" for name in ("four", "first", "second"))
    run_side_by_side([[four, 4]])
    port = free_port()
    run_side_by_side([out, 2, process, port] for process, out in enumerate(pair))
    with jax.enable_x64(True):
        expected = spread.results(spread=False) | {"devices": 4}
    with np.load(four) as found:
        np.testing.assert_allclose(found["sweep"], expected["sweep"], 1e-7)
    for out in pair:
        with np.load(out) as found:
            for name, values in expected.items():
                np.testing.assert_allclose(found[name], values, 1e-7, err_msg=f"{out.stem} {name}")


def test_rows_keep_their_weights_and_must_be_of_one_length():
    rows, weights = shard_rows({"x": np.arange(3)}, np.array([2.0, 0.0, 1.0]))
    assert gather_rows(rows, weights)["x"].tolist() == [0, 2]
    with pytest.raises(ValueError, match=r"one number of rows; got \[2, 3\]"):
        shard_rows([np.zeros(3), np.zeros(2)])
