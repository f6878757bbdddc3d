"""Simulated comments, and an encoder that knows their topics."""

import zlib

import numpy as np

COMMON = ["the", "this", "my", "you", "please", "video", "now", "and"]
TOPICS = {
    "ham": ["song", "love", "voice", "great", "remember", "best", "dance", "lyrics", "melody"],
    "spam": ["subscribe", "channel", "free", "money", "visit", "click", "follow", "win", "gift"],
}
SYNONYMS = {"music": "ham", "advertisement": "spam"}


def comments(n=300, seed=0):
    """Texts of six words, from their class's vocabulary and a common one, and their classes."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(list(TOPICS), n, p=[0.6, 0.4])
    return [" ".join(rng.choice(COMMON + TOPICS[label], 6)) for label in truth], truth


def embed(texts):
    """The sum of a random vector for each word, and of one for its topic."""
    topics = SYNONYMS | {word: label for label, words in TOPICS.items() for word in words}
    vectors = np.zeros((len(texts), 16))
    for row, text in enumerate(texts):
        for word in text.lower().split():
            vectors[row] += _vector(word) + (2 * _vector(topics[word]) if word in topics else 0)
    return vectors


def _vector(word):
    return np.random.default_rng(zlib.crc32(word.encode(errors="replace"))).normal(size=16)
