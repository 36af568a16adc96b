import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from export.segment_sums import rewrite_segment_sums


@pytest.mark.parametrize(("weight", "is_rewritten"), [(1, True), (0.5, False)])
@pytest.mark.parametrize(
    "clusters",
    [
        np.random.default_rng(0).integers(-1, 500, 1500),  # Has empty clusters and unassigned rows.
        np.arange(500),
        np.arange(500)[::-1],
        np.r_[:500, -1],
    ],
)
def test_rewrite_segment_sums_preserves_product(clusters, weight, is_rewritten):
    rng = np.random.default_rng(0)
    matrix = np.equal.outer(clusters, np.arange(500)).astype(np.float32)
    matrix[-2] *= weight
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        product (float[n, width] rows) => (float[n, 500] sums) { sums = MatMul(rows, matrix) }
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "matrix"))
    rewrite_segment_sums(model)
    assert (model.graph.node[0].op_type != "MatMul") == is_rewritten
    rows = rng.standard_normal((7, len(clusters)), np.float32)
    (sums,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"rows": rows})
    assert_allclose(sums, rows @ matrix, atol=1e-5)
