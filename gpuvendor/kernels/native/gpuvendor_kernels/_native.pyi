from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

_PerAxis: TypeAlias = int | Sequence[int]
_Knob: TypeAlias = Literal["poison_workspace", "replan", "eager_fallback", "reject_heuristic"]

class _PlanInfo(TypedDict):
    engine: str
    workspace: int
    seconds: float
    from_fallback: bool

class UnsupportedError(RuntimeError): ...

DEVICE_TYPE: int

def conv(
    x: object,
    w: object,
    y: object,
    output: int,
    stride: _PerAxis,
    padding: _PerAxis,
    dilation: _PerAxis,
    groups: int,
    deterministic: bool,
    tf32: bool,
    stream: object,
    /,
) -> None: ...
def sdpa(
    q: object,
    k: object,
    v: object,
    out: object,
    lse: object,
    bias: object,
    q_lengths: object,
    kv_lengths: object,
    dout: object,
    dq: object,
    dk: object,
    dv: object,
    backward: bool,
    scale: float | None,
    causal: bool,
    deterministic: bool,
    stream: object,
    /,
) -> None: ...
def indexing(table: object, index: object, rows: object, kind: int, stream: object, /) -> None: ...
def check_indices() -> None: ...
def device() -> dict[str, str]: ...
def allocate(size: int, /) -> int: ...
def release(address: int, /) -> None: ...
def copy(to: int, source: int, size: int, /) -> None: ...
def fill(address: int, byte: int, size: int, /) -> None: ...
def synchronize() -> None: ...
def start_timer() -> None: ...
def stop_timer() -> float: ...
def set_knob(name: _Knob, value: bool, /) -> None: ...
def counters() -> dict[str, int]: ...
def newest_plan() -> _PlanInfo: ...
