"""A list whose items stay on the cluster, as a Ray dataset with one item in each block.

Ray runs a lost task again, so each function given here must be safe to repeat.
"""

import logging
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import ray.data

from idum.errors import IdumError
from idum.tables.ids import canonical_ids, check_distinct


@dataclass(frozen=True)
class DistributedList[Item]:
    """Its items stay on the workers. Functions go to them, and only results come back."""

    _items: ray.data.Dataset
    _gpus: float = 0

    @staticmethod
    def of(items: Sequence[Item], gpus: float = 0) -> DistributedList[Item]:
        """`gpus` are asked for by the first function that is applied."""
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.execution_options.preserve_order = True
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        return DistributedList(ray.data.from_arrow([_packed(item) for item in items]), gpus)

    def map[Result](self, function: Callable[[Item], Result]) -> DistributedList[Result]:
        """The results are kept on the cluster."""
        return DistributedList(self._applied(function).materialize())

    def gather[Result](self, function: Callable[[Item], Result]) -> list[Result]:
        """The results, in order, or the first of the users' mistakes."""
        results = [pickle.loads(row["item"]) for row in self._applied(function).iter_rows()]
        for result in results:
            if isinstance(result, IdumError):
                raise result
        return results

    def check_distinct(self, ids: Callable[[Item], pl.Series]) -> None:
        """Sorting brings equal ids into one block."""

        def listed(block: pa.Table) -> pa.Table:
            return pl.DataFrame({"id": canonical_ids(ids(_unpacked(block)))}).to_arrow(
                compat_level=pl.CompatLevel.oldest()
            )

        def checked(block: pa.Table) -> pa.Table:
            return _caught(check_distinct, pl.Series(block["id"]))

        ordered = _by_block(self._items, listed).sort("id")
        DistributedList[None](_by_block(ordered, checked)).gather(bool)

    def _applied(self, function: Callable[[Item], Any]) -> ray.data.Dataset:
        def apply(block: pa.Table) -> pa.Table:
            item = _unpacked(block)
            return block if isinstance(item, IdumError) else _caught(function, item)

        return _by_block(self._items, apply, self._gpus)


def _by_block(
    dataset: ray.data.Dataset, function: Callable[[Any], Any], gpus: float = 0
) -> ray.data.Dataset:
    # Ray wants a batch size from whoever asks for a GPU, and those blocks hold one item.
    size = 1 if gpus else None
    return dataset.map_batches(
        function, batch_size=size, batch_format="pyarrow", num_gpus=gpus or None
    )


def _caught(function: Callable[[Any], Any], item: object) -> pa.Table:
    """A user's mistake travels as a value, so that it is reported once, with no traceback."""
    try:
        return _packed(function(item))
    except IdumError as error:
        return _packed(error)


def _packed(item: object) -> pa.Table:
    return pa.table({"item": pa.array([pickle.dumps(item)], pa.large_binary())})


def _unpacked(block: pa.Table) -> Any:
    (cell,) = block["item"]
    return pickle.loads(cell.as_buffer())
