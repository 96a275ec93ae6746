"""Export the served model as one ONNX file, and prove that it gives torch's answers."""

import logging
import warnings

import numpy as np
import torch

from idum.arrays import Matrix
from idum.bundle.files import INPUT, OUTPUTS
from idum.scoring.runtime import cpu_session
from idum_training.export.served import ServedModel

TOLERANCE = 1e-5
"""On probabilities. For an amount, it is this part of the outcome's size."""
BATCH_SIZES = (1, 3, 1_000)


class ExportMismatch(RuntimeError):
    """The exported graph does not agree with the network, so it is not published."""


def export(served: ServedModel, x: Matrix) -> bytes:
    """The ONNX graph, checked against torch on rows drawn from `x` [rows, features]."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            served.eval(),
            (torch.tensor(x[:7]),),  # An example of one row would freeze the batch size.
            input_names=[INPUT],
            output_names=list(served.outputs),
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    # The exporter notes the source file of each node, which would put this machine's paths in it.
    for part in (
        proto.graph,
        *proto.graph.node,
        *proto.graph.input,
        *proto.graph.output,
        *proto.graph.value_info,
    ):
        del part.metadata_props[:]
    graph: bytes = proto.SerializeToString()
    check_parity(served, graph, x)
    return graph


@torch.no_grad()
def check_parity(served: ServedModel, graph: bytes, x: Matrix) -> None:
    """Raise `ExportMismatch` unless the graph and torch agree at several batch sizes.

    Some of the rows are given gaps, extremes and unseen categories.
    """
    rng = np.random.default_rng(0)
    session = cpu_session(graph)
    link = served.link
    for size in BATCH_SIZES:
        rows = x[rng.integers(len(x), size=size)]
        rows[2::5] = np.where(
            rng.random(rows[2::5].shape) < 0.2, rng.choice([np.nan, 1e6]), rows[2::5]
        )
        expected = [output.numpy() for output in served(torch.tensor(rows))]
        largest = float(np.abs(expected[0]).max() + np.abs(expected[1]).max())
        unit = 1.0 if link.kind == "binary" else max(link.spread, largest)
        for name, ours, theirs in zip(
            served.outputs, expected, session.run(served.outputs, {INPUT: rows}), strict=True
        ):
            allowed = TOLERANCE * unit if name in OUTPUTS[:2] else 1e-3 * (1 + np.abs(ours))
            unlearnt = name == "cost" and np.isnan(ours).all(0) & np.isnan(theirs).all(0)
            if ours.shape != theirs.shape or not ((abs(ours - theirs) <= allowed) | unlearnt).all():
                raise ExportMismatch(f"ONNX and torch disagree on {name} in a batch of {size}.")
