import cupy
import numpy as np
import pytest
from cutlass.cute.runtime import from_dlpack
from softmax import softmax


@pytest.mark.parametrize(("rows", "width"), [(3, 5), (64, 32), (129, 1001)])
def test_each_row_is_its_softmax(rows, width):
    logits = np.random.default_rng(0).normal(-120, 3, (rows, width)).astype(np.float32)
    x, y = cupy.asarray(logits), cupy.asarray(np.full_like(logits, np.nan))
    softmax(from_dlpack(x), from_dlpack(y))
    weights = np.exp(logits.astype(np.float64))
    np.testing.assert_allclose(y.get(), weights / weights.sum(1, keepdims=True), rtol=1e-4)
