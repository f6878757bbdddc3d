import numpy as np
import pytest
from jaxtyping import TypeCheckError

from wsal_jax._core import compat


def test_the_tests_notice_an_array_that_breaks_its_annotation():
    assert compat.gram(np.ones((3, 2), np.float32)).shape == (2, 2)
    with pytest.raises(TypeCheckError, match="gram"):
        compat.gram(np.ones(3, np.float32))
