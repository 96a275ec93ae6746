"""Seasons' results kept on disk, so that a long run can be stopped, resumed or shared out."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.season.peers import Setting, grid
from benchmarks.season.play import Policy, WeekResult, play, share
from benchmarks.season.worlds import Season, Size

OURS = "ours"
_season = lru_cache(maxsize=1)(Season)


@dataclass(frozen=True)
class Runs:
    folder: Path
    size: Size
    tuning_seeds: range
    playing: Collection[str]
    """Any other contender has only the results that were kept."""

    def of(self, contender: str, world: str, seed: int) -> list[WeekResult] | None:
        if contender == OURS:
            return self._kept(OURS, OURS, world, seed, _ours)
        setting = self.tuned(contender, world)
        return None if setting is None else self._of_peer(setting, world, seed)

    def tuned(self, peer: str, world: str) -> Setting | None:
        """The setting that earned most on the tuning seeds."""
        settings = grid(peer, world)
        seasons = [[self._of_peer(s, world, seed) for s in settings] for seed in self.tuning_seeds]
        if not all(map(all, seasons)):
            return None
        shares = [fmean(map(share, played)) for played in zip(*seasons, strict=True)]
        return settings[shares.index(max(shares))]

    def _of_peer(self, setting: Setting, world: str, seed: int) -> list[WeekResult] | None:
        name = f"{setting.peer},{setting.described}".replace(",", "_").replace(" ", "")
        return self._kept(setting.peer, name, world, seed, lambda at: setting.policy(at, seed))

    def _kept(
        self, contender: str, name: str, world: str, seed: int, policy: Callable[[Path], Policy]
    ) -> list[WeekResult] | None:
        path = self.folder / f"{self.size.weeks}x{self.size.users}" / f"{world}.{seed}.{name}.json"
        if not path.exists() and contender in self.playing:
            with TemporaryDirectory() as folder:
                weeks = play(_season(world, seed, self.size), policy(Path(folder)))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(msgspec.json.encode(weeks))
            print(f"{path.stem}: {share(weeks):.1%}", file=sys.stderr)
        if not path.exists():
            return None
        return msgspec.json.decode(path.read_bytes(), type=list[WeekResult])


def _ours(folder: Path) -> Policy:
    from benchmarks.season.ours import Ours  # It loads torch.

    return Ours(folder)
