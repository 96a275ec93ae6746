"""IDUM's feature selection: a learned, nearly k-hot mask on each user's code (Eq. 10 to 12)."""

import torch
from torch import Tensor, nn

from idum_training.models.idum.settings import ObjectiveSettings
from idum_training.models.layers import Dense


class Mask(nn.Module):
    """Picks about k of a code's dimensions for each user. A mask has the shape of its code."""

    def __init__(self, members: int, settings: ObjectiveSettings) -> None:
        super().__init__()
        self.scores = Dense(members, settings.code, settings.code, gain=0.3)
        self.k = max(1, int(settings.keep * settings.code))
        self.temperature = settings.temperature
        self.served = settings.served_mask

    def forward(self, code: Tensor) -> Tensor:
        """The served mask: each dimension's probability of being among k draws, or the top k."""
        scores = self.scores(code)
        if self.served == "top-k":
            return (scores >= scores.topk(self.k).values[..., -1:]).float()
        # The softmax is written out because torch's is slow on a short last dimension.
        odds = (4 * torch.tanh(scores.mT * 0.25)).exp()
        missed = 1 - odds * (1 / (odds.sum(1, keepdim=True) * 1.0001))
        return (1 - _power(missed, self.k)).mT

    def sample(self, code: Tensor) -> Tensor:
        """Eq. 11: the maximum of k Gumbel-softmax draws. A member's rows share their noise."""
        scores = 4 * torch.tanh(self.scores(code) / 4)
        uniform = torch.rand(len(code), self.k, code.shape[2], device=code.device).clamp(
            1e-6, 1 - 1e-6
        )
        gumbel = -(-uniform.log()).log()
        draws = ((scores.mT[:, None] + gumbel[..., None]) / self.temperature).softmax(2)
        return draws.amax(1).mT


def _power(x: Tensor, k: int) -> Tensor:
    """By squaring, which is several times faster than either runtime's general power."""
    if k == 1:
        return x
    half = _power(x * x, k // 2)
    return half * x if k % 2 else half
