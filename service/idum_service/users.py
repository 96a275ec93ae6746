"""Store users' features from Python: `idum_service.users.load_features`."""

from idum_service.features.loading import load_features

__all__ = ["load_features"]
