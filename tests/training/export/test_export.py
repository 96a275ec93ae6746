import sys
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest

import idum
from idum_training import train
from idum_training.export.onnx_graph import ExportMismatch, check_parity, export
from tests.support.logs import LINEAR, QUICK, experiment, fitted, shop_users


def test_a_score_does_not_depend_on_the_batch_or_on_a_restart(model):
    users = shop_users(1_000)
    whole = model.score(users).to_numpy()
    for rows in (slice(1), slice(5, 8), slice(7, 300)):
        np.testing.assert_allclose(model.score(users[rows]).to_numpy(), whole[rows], atol=1e-6)
    assert model.score(users[[0] * 333]).n_unique() == 1
    np.testing.assert_array_equal(idum.load(model.path).score(users).to_numpy(), whole)


def test_the_graph_is_one_file_with_one_input_no_randomness_and_no_paths(model):
    content = (model.path / "model.onnx").read_bytes()
    graph = onnx.load_from_string(content).graph
    (only,) = graph.input
    assert [d.dim_param or d.dim_value for d in only.type.tensor_type.shape.dim] == ["batch", 6]
    assert not [node.op_type for node in graph.node if "Random" in node.op_type]
    assert not any(tensor.external_data for tensor in graph.initializer)
    assert all(
        str(path).encode() not in content for path in (sys.prefix, Path(idum.__file__).parents[2])
    )


def test_a_graph_that_disagrees_with_torch_is_refused():
    result = fitted(experiment(500), **LINEAR)
    graph = export(result.served, result.context.log.x)
    result.served.network.learner.linear.bias[..., 1] += 1e-3
    with pytest.raises(ExportMismatch, match="uplift"):
        check_parity(result.served, graph, result.context.log.x)


@pytest.mark.parametrize("kept", ["age", "city"])
def test_gaps_and_unseen_values_get_a_finite_score(tmp_path, kept):
    rows = pl.int_range(pl.len())
    frame = experiment(90).select(
        "t",
        "y",
        age=pl.when(rows % 3 > 0).then(31 + rows % 15),
        city=pl.Series(["NA", "007", "Paris"] * 30),
    )
    trained = train(
        frame.select("t", "y", kept),
        treatment="t",
        outcome="y",
        store=tmp_path,
        model="idum-paper",
        settings=QUICK,
    )
    scored = trained.score(
        pl.DataFrame({"age": [None, 3e38, -3e38], "city": ["Paris", "Lyon", None]})
    )
    assert scored["baseline"].is_between(0, 1).all()
    assert scored["uplift_1"].is_between(-1, 1).all()
    assert scored["ood"].to_list() == [False, True, True]
