import dataclasses
import inspect
import pickle

import jax
import numpy as np
import pytest

from wsal_jax._core import pytree, static


@pytree
class Base:
    offset: float = 0.0
    power: int = static(default=1)

    def __call__(self, x):
        return self.offset + self.factor * x**self.power


class Constructed(Base):
    def __init__(self, factor):
        self.factor = factor


class Inherited(Constructed):
    pass


class Forgotten(Base):
    factor: float = 1.0


@pytree
class Decorated(Base):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor


@jax.tree_util.register_static
class Registered(Base):
    def __init__(self, factor):
        self.factor = factor


@pytest.mark.parametrize("cls", [Constructed, Inherited, Forgotten, Decorated, Registered])
@pytest.mark.parametrize("static_argnums", [(), 0])
def test_each_instance_of_a_subclass_runs_as_itself(cls, static_argnums):
    call = jax.jit(lambda record, x: record(x), static_argnums=static_argnums)
    assert [call(cls(factor=factor), 1.0) for factor in (2.0, 3.0, 2.0)] == [2, 3, 2]
    assert pickle.loads(pickle.dumps(cls(factor=2.0))) == cls(factor=2.0) != cls(factor=3.0)


def test_classes_with_the_same_fields_are_different_structures():
    records = [Constructed(1), Inherited(1), Decorated(1)]
    structures = [jax.tree.structure(record) for record in records]
    assert [structures.count(structure) for structure in structures] == [1] * len(records)


def test_an_array_outside_the_fields_is_refused_with_the_fix():
    with pytest.raises(TypeError, match=r"Constructed\.factor .* `factor: jax\.Array`"):
        jax.tree.leaves(Constructed(np.ones(3)))


def test_records_are_frozen_and_keep_their_signature():
    for record in Base(), Decorated(2.0):
        with pytest.raises(dataclasses.FrozenInstanceError):
            record.offset = 1.0
    assert list(inspect.signature(Base).parameters) == ["offset", "power"]
