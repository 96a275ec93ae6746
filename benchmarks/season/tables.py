"""The benchmark's tables. Each yields its header first, and shows `-` for what was not played."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from benchmarks.season.peers import LEARNERS
from benchmarks.season.play import WeekResult, share
from benchmarks.season.runs import OURS, Runs
from benchmarks.season.worlds import WORLDS

Rows = Iterator[list[str]]
CONTENDERS = (OURS, *LEARNERS)


def shares(runs: Runs, worlds: Sequence[str], seeds: Sequence[int]) -> Rows:
    """True profit over that of a policy that knows the truth. The loss is what is missing."""
    yield ["World", *CONTENDERS, "Our loss over the best peer's", "For each seed"]
    for world in worlds:
        played = {}
        for contender in CONTENDERS:
            seasons = [runs.of(contender, world, seed) for seed in seeds]
            if all(seasons):
                played[contender] = [share(season) for season in seasons]
        cells = [f"{fmean(played[name]):.1%}" if name in played else "-" for name in CONTENDERS]
        ours = played.pop(OURS, None)
        if not (ours and played):
            yield [WORLDS[world], *cells, "-", "-"]
            continue
        best = max(played.values(), key=fmean)
        each = [f"{(1 - a) / (1 - b):.2f}" for a, b in zip(ours, best, strict=True)]
        yield [
            WORLDS[world],
            *cells,
            f"{(1 - fmean(ours)) / (1 - fmean(best)):.2f}",
            ", ".join(each),
        ]


def weeks(runs: Runs, worlds: Sequence[str], seeds: Sequence[int]) -> Rows:
    """Our share in each week. Once the effect is dead, it is of the first week's best profit."""
    numbers = [str(1 + week) for week in range(runs.size.weeks)]
    yield ["World", "Seed", *numbers, "Weeks worse than the first", "Last retrain, CPU s"]
    for world in worlds:
        for seed in seeds:
            if season := runs.of(OURS, world, seed):
                weekly = _weekly(season)
                worse = sum(later < weekly[0] for later in weekly[1:])
                yield [
                    WORLDS[world],
                    str(seed),
                    *(f"{each:z.0%}" for each in weekly),
                    str(worse) if world == "steady" else "",
                    f"{season[-1].learning_seconds:.0f}",
                ]


def settings(runs: Runs, worlds: Sequence[str], _seeds: Sequence[int]) -> Rows:
    """What each peer chose on the tuning seeds."""
    yield ["World", *LEARNERS]
    for world in worlds:
        chosen = [runs.tuned(peer, world) for peer in LEARNERS]
        yield [WORLDS[world], *(setting.described if setting else "-" for setting in chosen)]


def _weekly(season: Sequence[WeekResult]) -> list[float]:
    return [week.profit / (week.best_profit or season[0].best_profit) for week in season]
