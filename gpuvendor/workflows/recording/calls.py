"""From the tensors of a recorded call to a case. A call that no case can express raises ValueError."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpuvendor.kernels.suite import ids, registry
from gpuvendor.kernels.suite.case import Case, require


class Seen(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: str  # as the suite calls it, if it has it


def case(family: str, **fields: Any) -> Case:
    made: Case = ids.decode(registry.FAMILIES[family].KIND, fields)
    return made


def layout(tensor: Seen, axes: str) -> str:
    """Such as bsh8d. An axis of length 1 has no stride to speak of, and goes outermost."""
    real = sorted(
        (axis for axis in range(len(axes)) if tensor.shape[axis] > 1), key=lambda axis: tensor.strides[axis]
    )
    require(not real or tensor.strides[real[0]] == 1, "no axis of a tensor has stride 1")
    names = []
    for axis, outer in zip(real, [*real[1:], None], strict=True):
        span, rest = (
            (tensor.shape[axis], 0) if outer is None else divmod(tensor.strides[outer], tensor.strides[axis])
        )
        require(
            span >= tensor.shape[axis] and not rest, "a tensor's strides overlap, or do not divide each other"
        )
        names.append(axes[axis] + str(span - tensor.shape[axis] or ""))
    found = "".join([*(axes[axis] for axis in range(len(axes)) if axis not in real), *reversed(names)])
    return axes if real == sorted(real, reverse=True) and found.isalpha() else found


def attention(tensors: Mapping[str, Seen], bias: Seen | None, scale: float | None, **fields: Any) -> Case:
    """`tensors` has q, k and v, and those others whose layout is known."""
    q, k, v = (tensors[name] for name in "qkv")
    require(len(q.shape) == 4, "attention's tensors do not have 4 axes")
    require(q.dtype in ("fp16", "bf16", "fp8"), f"attention in {q.dtype}")
    batch, heads, queries, head_size = q.shape
    layouts = {name: layout(each, "bhs" if name == "lse" else "bhsd") for name, each in tensors.items()}
    for name, own in layouts.items():
        inherited = layouts.get(name[1:], layouts["q"]) if name.startswith("d") else layouts["q"]
        if own != inherited:
            fields[f"{name}_layout"] = own
    if bias:
        varies = tuple(
            length > 1 and step > 0 for length, step in zip(bias.shape[:2], bias.strides, strict=False)
        )
        fields["bias"] = ("sharedbias", "headbias", "batchbias", "bias")[2 * varies[0] + varies[1]]
    if scale is not None and not math.isclose(scale, head_size**-0.5, rel_tol=1e-5):
        fields["scale"] = float(f"{scale:.6g}")
    shape = {"batch": batch, "heads": heads, "head_size": head_size, "queries": queries, "keys": k.shape[2]}
    shape["kv_heads"] = k.shape[1] * (k.shape[1] != heads)
    shape["value_size"] = v.shape[3] * (v.shape[3] != head_size)
    return case("sdpa", **{"dtype": q.dtype, "layout": layouts["q"]} | shape | fields)


def convolution(x: Seen, w: Seen, geometry: Mapping[str, Sequence[int]], **fields: Any) -> Case:
    """`geometry` has the stride, padding and dilation. One spatial axis becomes two, as cuDNN needs."""
    require(x.dtype in ("fp32", "fp16", "bf16"), f"a convolution in {x.dtype}")
    axes = len(x.shape) - 2
    lead = [1] * (axes == 1)
    for name, values in geometry.items():
        plain = int(name != "padding")
        if set(values) != {plain}:
            fields[name] = [plain] * len(lead) + list(values) * (axes // len(values))
    is_last = any(
        each.strides and each.strides[1] == 1 and each.shape[1] > 1 and math.prod(each.shape[2:]) > 1
        for each in (x, w)
    )
    return case(
        "conv",
        dtype=x.dtype,
        layout="channels_last" if is_last else "channels_first",
        batch=x.shape[0],
        channels=x.shape[1],
        filters=w.shape[0],
        groups=x.shape[1] // w.shape[1],
        size=[*lead, *x.shape[2:]],
        window=[*lead, *w.shape[2:]],
        **fields,
    )


def indexing(operation: str, table: Seen, index: Seen) -> Case:
    require(table.dtype in ("fp32", "fp16", "bf16"), f"a table of {table.dtype}")
    require(index.dtype in ("i32", "i64"), f"an index of {index.dtype}")
    return case(
        "indexing",
        operation=operation,
        dtype=table.dtype,
        index_dtype=index.dtype,
        rows=table.shape[0],
        count=math.prod(index.shape),
        width=math.prod(table.shape[1:]),
    )
