"""Signatures only: binding.cpp has the bodies."""


def gather(table: object, index: object, out: object, *, stream: object = None) -> None:
    """out[i] = table[index[i]]. An index out of range gives a row of zeros; see `check_indices`."""


def scatter(
    table: object, index: object, values: object, *, accumulate: bool = False, stream: object = None
) -> None:
    """table[index[i]] = values[i], where the last i wins; or +=, summed in float32 in a fixed order.

    If any index is out of range, the table is left as it was; see `check_indices`.
    """


def check_indices() -> None:
    """Wait for the current GPU, and raise IndexError if a gather or scatter met an index out of range.

    Without this call, the error comes from the first gather or scatter after the faulty one has run.
    """
