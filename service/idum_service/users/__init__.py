"""Users' features: the database holds the truth, and Redis only makes it fast."""

from idum_service.users.loading import load_features
from idum_service.users.store import FeatureStore, Stored

__all__ = ["FeatureStore", "Stored", "load_features"]
