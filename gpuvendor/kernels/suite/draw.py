"""Seeded choices for a family's `draw`, weighted toward where kernels break."""

import random
from collections.abc import Mapping
from typing import TypeVar

_T = TypeVar("_T")

# Where 32-bit arithmetic on a tensor's offsets runs out.
BYTE_EDGE = 2**32
ELEMENT_EDGE = 2**31


class Draw(random.Random):
    def __init__(self, seed: str, *, support: bool) -> None:
        super().__init__(seed)
        self.support = support  # the case will not be launched, so it may be of any size

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, weights: Mapping[_T, float]) -> _T:
        return self.choices(list(weights), list(weights.values()))[0]

    def size(self, most: int, step: int = 1) -> int:
        """A multiple of `step` up to `most`: mostly on or beside the edge of a tile, or else an extreme."""
        tile = max(step, 1 << self.randint(3, max(7, most.bit_length() - 3)))
        edge = tile * self.randint(1, max(1, min(8, most // tile)))
        beside = edge + self.choice((-step, step))
        anywhere = round(most ** self.random() ** 0.5)
        size = self.choices((edge, beside, anywhere, step, most), (35, 30, 23, 9, 3))[0]
        return max(step, min(size, most) // step * step)


def past(edge: int, size: int) -> int:
    """How many pieces of this size it takes for a whole one to lie beyond `edge`."""
    return edge // size + 2
