"""Gather and scatter cases. Copies must be exact; a sum may be off by float32's error and one rounding."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Literal, TypeAlias

import numpy as np

from gpuvendor.kernels.suite.case import Arrays, Case, Count, Launch, Size, Tensor, require
from gpuvendor.kernels.suite.precision import SLACK, UNIT_ROUNDOFF, Array, Expected, Float, rounding_error

Operation: TypeAlias = Literal["gather", "assign", "accumulate"]
# runs: every row is hit equally often. negative: half count from the end. outside: two are out of range.
Pattern: TypeAlias = Literal["uniform", "permutation", "zipf", "runs", "negative", "outside"]


@dataclass(frozen=True, kw_only=True)
class Indexing(Case):
    """Repeated, its indices all point into the table's last copy."""

    family = "indexing"
    halved = (("rows", "count"),)

    operation: Operation = "gather"
    dtype: Float = "fp32"
    index_dtype: Literal["i32", "i64"] = "i64"
    pattern: Pattern = "uniform"
    rows: Size
    count: Count
    width: Size
    offset: Count = 0  # elements by which the table and the rows are misaligned

    def __post_init__(self) -> None:
        require(self.pattern != "permutation" or self.count <= self.rows, "a permutation needs count <= rows")
        require(self.pattern != "outside" or self.count > 2, "the pattern `outside` needs a count above 2")
        if self.repeat > 1:
            require(
                self.pattern not in ("negative", "outside"), f"the pattern `{self.pattern}` takes no repeat"
            )
            require(self.rows * self.repeat < 2**31, "rows times repeat must be below 2^31")

    def tensors(self) -> dict[str, Tensor]:
        lists = 1 if self.operation == "accumulate" else self.repeat
        return {
            "table": Tensor((self.rows, self.width), self.dtype, offset=self.offset, repeat=self.repeat),
            "index": Tensor((self.count,), self.index_dtype, repeat=lists),
            "rows": Tensor((self.count, self.width), self.dtype, offset=self.offset, repeat=lists),
        }

    def stored(self, name: str, values: Array, inputs: Arrays) -> Array:
        return values + (self.repeat - 1) * self.rows if name == "index" else values

    def expected_copies(self, inputs: Arrays, copies: Iterable[int]) -> Iterator[dict[str, Expected]]:
        expected = self.expected(inputs)
        for copy in copies:
            untouched = self.operation != "gather" and copy < self.repeat - 1
            yield {"table": Expected(inputs["table"])} if untouched else expected

    def inputs(self, rng: np.random.Generator) -> Arrays:
        names = ["table"] if self.operation == "gather" else ["table", "rows"]
        return {"index": self.index(rng)} | {name: self.tensors()[name].normal(rng) for name in names}

    def timed_inputs(self, rng: np.random.Generator) -> Arrays:
        return {"index": self.index(rng)}

    def index(self, rng: np.random.Generator) -> Array:
        if self.pattern == "permutation":
            return rng.permutation(self.rows)[: self.count]
        if self.pattern == "runs":
            return rng.permutation(self.count) % self.rows
        if self.pattern == "zipf":
            weights = 1 / np.arange(1, self.rows + 1)
            return rng.choice(self.rows, self.count, p=weights / weights.sum())
        index = rng.integers(-self.rows if self.pattern == "negative" else 0, self.rows, self.count)
        if self.pattern == "outside":
            index[[self.count // 2, -1]] = self.rows, -self.rows - 1
        return index

    def launcher(self, kernels: ModuleType, operands: Mapping[str, object]) -> Launch:
        arguments = operands["table"], operands["index"], operands["rows"]
        if self.operation == "gather":
            return partial(kernels.gather, *arguments)
        return partial(kernels.scatter, *arguments, accumulate=self.operation == "accumulate")

    def fault_after_launch(self, kernels: ModuleType) -> str | None:
        try:
            kernels.check_indices()
        except IndexError as error:
            return None if self.pattern == "outside" else str(error)
        return "an index out of range raised no error" if self.pattern == "outside" else None

    def expected(self, inputs: Arrays) -> dict[str, Expected]:
        table, index = inputs["table"], inputs["index"]
        inside = (index >= -self.rows) & (index < self.rows)
        index = index % self.rows
        if self.operation == "gather":
            return {"rows": Expected(table[index] * inside[:, None])}
        if not inside.all():
            return {"table": Expected(table)}
        result = table.copy()
        if self.operation == "assign":
            hit, from_end = np.unique(index[::-1], return_index=True)
            result[hit] = inputs["rows"][::-1][from_end]
            return {"table": Expected(result)}
        squares = table**2
        np.add.at(result, index, inputs["rows"])
        np.add.at(squares, index, inputs["rows"] ** 2)
        hits = np.bincount(index, minlength=self.rows)[:, None]
        # A partial sum reaches about twice the root of the squares, and each addition rounds one.
        summing = SLACK * UNIT_ROUNDOFF["fp32"] * 2 * np.sqrt(hits * squares)
        return {"table": Expected(result, np.where(hits, summing + rounding_error(result, self.dtype), 0))}
