"""What the learner's two reports share: figures for each source, and a verdict below them."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from wsal_jax._host.tables import BySource

CERTAINTY = 0.95


class SourceReport(BySource):
    """Each source's record against the answers."""

    sources: tuple[str, ...]
    _FIGURES: ClassVar[tuple[str, ...]]
    _FAULT: ClassVar[str]

    @property
    @abstractmethod
    def contradicted(self) -> tuple[str, ...]:
        """The sources that the answers show to have the fault."""

    def to_dict(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in self._FIGURES}
        verdicts = np.isin(self.sources, self.contradicted)
        return {"source": list(self.sources), **figures, "contradicted": verdicts}

    def _notes(self) -> Iterator[str]:
        if self.contradicted:
            yield f"The answers contradict: {', '.join(self.contradicted)}."
        else:
            yield f"The answers do not show any source to {self._FAULT}."
