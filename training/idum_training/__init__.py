"""Learn from a campaign log who buys because of an incentive.

The names here load on first use, so that the fit loop can be imported with only torch and numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from idum_training.evaluation.comparison import compare, compare_stored
    from idum_training.evaluation.stored_models import evaluate
    from idum_training.evaluation.tuning import tune
    from idum_training.pipeline import train
    from idum_training.retraining.promotion import promote
    from idum_training.retraining.weekly import retrain
    from idum_training.simulation import simulate

__all__ = [
    "compare",
    "compare_stored",
    "evaluate",
    "promote",
    "retrain",
    "simulate",
    "train",
    "tune",
]
_MODULES = {
    "compare": "evaluation.comparison",
    "compare_stored": "evaluation.comparison",
    "evaluate": "evaluation.stored_models",
    "promote": "retraining.promotion",
    "retrain": "retraining.weekly",
    "simulate": "simulation",
    "train": "pipeline",
    "tune": "evaluation.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'idum_training' has no attribute {name!r}")
    return getattr(import_module(f"idum_training.{_MODULES[name]}"), name)
