"""What a campaign remembers of its latest users, to notice that their feed has broken."""

import msgspec
import numpy as np

from idum.drift.feed import Signs

MEMORY_USERS = 200


class Recent(msgspec.Struct):
    """A running mean of `Signs`, in which earlier users count for ever less."""

    model: str = ""
    users: float = 0.0
    shares: bytes = b""

    def add(self, signs: Signs, users: int) -> list[str]:
        """Count these users in, and return the features whose feed now looks broken."""
        shares = signs.shares
        weight = min(users, MEMORY_USERS)
        earlier = 0.0
        if self.model == signs.check.model and len(self.shares) == 4 * shares.size:
            earlier = self.users * (1 - 1 / MEMORY_USERS) ** users
            remembered = np.frombuffer(self.shares, "<f4").reshape(shares.shape)
            shares = (earlier * remembered + weight * shares) / (earlier + weight)
        self.model = signs.check.model
        self.users = earlier + weight
        self.shares = shares.astype("<f4").tobytes()
        return signs.check.broken(shares, self.users)
