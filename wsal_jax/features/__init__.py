"""From texts and frames to features, and from descriptions and rules on them to votes."""

from wsal_jax.features.featurizer import Featurizer, keep
from wsal_jax.features.weights import TopFeatures, top_features

__all__ = ["Featurizer", "TopFeatures", "keep", "top_features"]
