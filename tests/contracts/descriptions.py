from tests.contracts import Case
from wsal_jax.label_models.descriptions import Descriptions, from_descriptions


def draw(rng):
    return {
        "rows": rng.normal(size=(12, 4)),
        "descriptions": rng.normal(size=(3, 4)),
        "weights": rng.uniform(0.5, 1, 12),
        "others": rng.integers(-1, 2, 12),
        "config": Descriptions(rng.uniform(2, 3), rng.uniform(0.5, 1), steps=2),
    }


CASES = [Case(from_descriptions, draw, grad="descriptions")]
