"""Signatures only: binding.cpp has the bodies. For the suite; programs call CUB, Thrust or rocPRIM."""


def _primitive(
    algorithm: str,
    x: object,
    y: object,
    *,
    other: object = None,
    offsets: object = None,
    selected: object = None,
    thrust: bool = False,
    own_functor: bool = False,
    stream: object = None,
) -> None:
    """Write the result of a device-wide algorithm over the vector x into y.

    `add` also reads `other`; the segmented algorithms read `offsets`, int32 (segments + 1,); and `select`,
    which keeps what is not zero, writes its count into `selected`, int64 (1,).
    """
