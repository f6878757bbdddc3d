import jax

from wsal_jax import active, blr
from wsal_jax import label_models as lm


def test_classes_with_the_same_fields_are_different_structures():
    records = [active.Random(), active.MaxVariance(), blr.Linear(), lm.Method(), lm.Majority()]
    structures = [jax.tree.structure(record) for record in records]
    assert [structures.count(structure) for structure in structures] == [1] * len(records)
