"""What a user's own `joint.Strategy` in a version-1 file becomes."""

from collections.abc import Callable
from typing import Any

from wsal_jax._core import pytree, static
from wsal_jax.active import Ranking


@pytree
class Screen(Ranking):
    """The rows that `screen(key, probabilities)` scores highest."""

    screen: Callable[[Any, Any], Any] = static()

    def start(self, key: Any, design: Any) -> Any:
        return self.screen(key, design.adjusted)
