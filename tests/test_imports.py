"""What importing the package does and does not do. Each test needs a new process."""

import subprocess
import sys

import pytest

import wsal_jax as wsal

NO_EXTRAS = """
import sys

class NotInstalled:
    def find_spec(self, name, *_):
        if name in "torch matplotlib pandas polars pyarrow openpyxl fastembed dask".split():
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, NotInstalled())
"""


def run(script):
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_package_and_the_command_load_nothing_heavy():
    loaded = run("import sys, wsal_jax, wsal_jax.cli; print(*sys.modules)").split()
    assert "wsal_jax.cli" in loaded
    assert not {"jax", "sklearn", "pandas", "torch"} & set(loaded)


def test_importing_and_fitting_need_no_extra_and_change_no_global_state():
    script = """
import gc, os, pickle, random, warnings
import chex, jax, numpy as np, optax, sklearn.base

def state():
    generators = pickle.dumps((random.getstate(), np.random.get_state()))
    return dict(jax.config.values), dict(os.environ), np.geterr(), generators, gc.isenabled()

before = state()
import wsal_jax as wsal
for name in set(dir(wsal)) - {"plots"}:
    getattr(wsal, name)
ring = wsal.datasets.make_ring(200)
wsal.LabelModel(abstain=-1).fit(ring.votes).predict(ring.votes)
wsal.BayesianRegressor().fit(ring.features, ring.labels).predict(ring.features)
assert state() == before
try:
    wsal.sweep(lambda x: x, {"x": [1]}).to_frame()
except ModuleNotFoundError as error:
    print(error)
"""
    assert 'pip install ".[cli]"' in run(NO_EXTRAS + script)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="LableModel"):
        wsal.LableModel  # noqa: B018
