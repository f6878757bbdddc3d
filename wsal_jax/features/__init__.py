"""From texts and frames to features, and from descriptions and rules on them to votes."""

from wsal_jax.features.featurizer import Featurizer, keep
from wsal_jax.features.sources import described_share, weak_votes
from wsal_jax.features.suggestions import Suggestion, mistakes, suggest_rules, uncovered
from wsal_jax.features.weights import TopFeatures, top_features

__all__ = [
    "Featurizer",
    "Suggestion",
    "TopFeatures",
    "described_share",
    "keep",
    "mistakes",
    "suggest_rules",
    "top_features",
    "uncovered",
    "weak_votes",
]
