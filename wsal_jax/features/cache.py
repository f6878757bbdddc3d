"""Embeddings on disk, so that a second run on the same texts embeds nothing."""

import hashlib
import sqlite3
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np

from wsal_jax._host.cache import cache_folder

MOST_BYTES = 1 << 30
"""Of vectors. Beyond it, those that were used longest ago make room."""

_TABLES = """
create table if not exists vectors (key blob primary key, vector blob not null);
create table if not exists uses (key blob primary key, size integer, time real) without rowid;
"""
_OLDEST = """
select key from (select key, sum(size) over (order by time desc, key) as total from uses)
where total > ?
"""


class EmbeddingCache:
    """One encoder's vectors in a SQLite file, under hashes of the texts, which it does not hold.

    A cache that cannot be read or written only costs time, and a warning.
    """

    def __init__(self, encoder: str) -> None:
        self._prefix = hashlib.sha256(encoder.encode(errors="replace")).digest()
        self._is_broken = False

    def get(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The vectors of those texts that are here."""
        found, used, now = {}, [], time.time()
        if not self._is_broken:
            with self._tolerated(), self._transaction() as database:
                for text, key in zip(texts, map(self._key, texts), strict=True):
                    rows = database.execute("select vector from vectors where key = ?", [key])
                    for (vector,) in rows:
                        found[text] = np.frombuffer(vector, np.float32)
                        used.append((now, key))
                database.executemany("update uses set time = ? where key = ?", used)
        return found

    def put(self, vectors: Mapping[str, np.ndarray]) -> None:
        """Keep these float32 vectors."""
        rows = [(self._key(text), vector.tobytes()) for text, vector in vectors.items()]
        uses = [(key, len(vector), time.time()) for key, vector in rows]
        if not self._is_broken:
            with self._tolerated(), self._transaction() as database:
                database.executemany("replace into vectors values (?, ?)", rows)
                database.executemany("replace into uses values (?, ?, ?)", uses)
                if database.execute("select total(size) from uses").fetchone()[0] > MOST_BYTES:
                    oldest = database.execute(_OLDEST, [0.9 * MOST_BYTES]).fetchall()
                    database.executemany("delete from vectors where key = ?", oldest)
                    database.executemany("delete from uses where key = ?", oldest)

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(self._prefix + text.encode()).digest()[:20]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        # A vector gives away much of its text, so the folder must be private.
        path = cache_folder("embeddings") / "vectors.sqlite"
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.executescript(_TABLES)
            yield database

    @contextmanager
    def _tolerated(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._is_broken = True
            warnings.warn(
                f"embeddings are not cached, as the cache cannot be used ({error}). Delete the "
                "folder wsal_jax/embeddings in your cache, or set WSAL_CACHE_DIR to another.",
                stacklevel=2,
            )
