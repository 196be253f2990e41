"""From the tensors of a recorded call to a case. A call that no case can express raises ValueError."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpuvendor.kernels.suite import ids, registry
from gpuvendor.kernels.suite.case import Case, require


class Seen(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int]
    dtype: str  # the suite's name for it, if the suite supports it


def case(family: str, **fields: Any) -> Case:
    decoded: Case = ids.decode(registry.FAMILIES[family].KIND, fields)
    return decoded


def layout(tensor: Seen, axes: str) -> str:
    """The axes from the outermost in, each followed by its padding, such as bsh8d.

    The stride of an axis of length 1 means nothing, so such an axis goes outermost.
    """
    inner_first = [axis for axis in range(len(axes)) if tensor.shape[axis] > 1]
    inner_first.sort(key=lambda axis: tensor.strides[axis])
    require(not inner_first or tensor.strides[inner_first[0]] == 1, "no axis of a tensor has stride 1")
    names = []
    for axis, outer in zip(inner_first, [*inner_first[1:], None], strict=True):
        padding = 0
        if outer is not None:
            span, remainder = divmod(tensor.strides[outer], tensor.strides[axis])
            padding = span - tensor.shape[axis]
            require(padding >= 0 and not remainder, "a tensor's strides overlap, or do not divide each other")
        names.append(f"{axes[axis]}{padding}" if padding else axes[axis])
    unit_axes = [axes[axis] for axis in range(len(axes)) if axis not in inner_first]
    spelled = "".join([*unit_axes, *reversed(names)])
    is_contiguous = inner_first == sorted(inner_first, reverse=True) and spelled.isalpha()
    return axes if is_contiguous else spelled


def attention(tensors: Mapping[str, Seen], bias: Seen | None, scale: float | None, **fields: Any) -> Case:
    """`tensors` has q, k and v, and those others whose layout is known."""
    q, k, v = (tensors[name] for name in "qkv")
    require(len(q.shape) == 4, "attention's tensors do not have 4 axes")
    require(q.dtype in ("fp16", "bf16", "fp8"), f"attention in {q.dtype}")
    batch, heads, queries, head_size = q.shape
    layouts = {name: layout(tensor, "bhs" if name == "lse" else "bhsd") for name, tensor in tensors.items()}
    for name, own in layouts.items():
        inherited = layouts.get(name[1:], layouts["q"]) if name.startswith("d") else layouts["q"]
        if own != inherited:
            fields[f"{name}_layout"] = own
    if bias:
        by_batch, by_head = (bias.shape[axis] > 1 and bias.strides[axis] > 0 for axis in (0, 1))
        if by_batch:
            fields["bias"] = "bias" if by_head else "batchbias"
        else:
            fields["bias"] = "headbias" if by_head else "sharedbias"
    if scale is not None and not math.isclose(scale, head_size**-0.5, rel_tol=1e-5):
        fields["scale"] = float(f"{scale:.6g}")
    shape = {"batch": batch, "heads": heads, "head_size": head_size, "queries": queries, "keys": k.shape[2]}
    # In a case, 0 means the same as for the queries.
    shape["kv_heads"] = 0 if k.shape[1] == heads else k.shape[1]
    shape["value_size"] = 0 if v.shape[3] == head_size else v.shape[3]
    return case("sdpa", **{"dtype": q.dtype, "layout": layouts["q"]} | shape | fields)


def convolution(x: Seen, w: Seen, geometry: Mapping[str, Sequence[int]], **fields: Any) -> Case:
    """`geometry` has the stride, padding and dilation. One spatial axis becomes two, as cuDNN needs."""
    require(x.dtype in ("fp32", "fp16", "bf16"), f"a convolution in {x.dtype}")
    axes = len(x.shape) - 2
    lead = [1] if axes == 1 else []
    for name, values in geometry.items():
        default = 0 if name == "padding" else 1
        if set(values) != {default}:
            fields[name] = [default] * len(lead) + list(values) * (axes // len(values))
    is_last = any(
        tensor.strides and tensor.strides[1] == 1 and tensor.shape[1] > 1 and math.prod(tensor.shape[2:]) > 1
        for tensor in (x, w)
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
