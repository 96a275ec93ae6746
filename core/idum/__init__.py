"""Who should get a coupon. `idum.load()` gives a model that scores and assigns users.

Training is `idum_training.train`. The names here load on first use, so that commands start fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from idum.errors import IdumError

if TYPE_CHECKING:
    from idum.allocation import Allocation, Offer
    from idum.model import Model, load

__all__ = ["Allocation", "IdumError", "Model", "Offer", "load"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'idum' has no attribute {name!r}")
    return getattr(
        import_module("idum.model" if name in ("Model", "load") else "idum.allocation"), name
    )
