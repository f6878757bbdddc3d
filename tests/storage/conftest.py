import pytest

import wsal_jax as wsal


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(obj, *functions):
        wsal.save(obj, tmp_path / "saved.wsal")
        return wsal.load(tmp_path / "saved.wsal", *functions)

    return save_and_load
