"""A trained MGNN with each graph layer multiplied into the dense layer after it, and its forward pass."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from flowwarden_model.architectures import Architecture
from flowwarden_model.errors import ModelError

Matrix = NDArray[np.float32]

# BLAS picks its order of summation by shape, and by place within a large product. So every product is over 16 rows,
# laid along the vector lanes: a row then gets the same bits in any batch. Wider blocks break this on AVX2.
BLOCK = 16
CHUNK = 64 * BLOCK  # rows whose activations stay in the cache together
CALIBRATED_LOG_ODDS = 12.0


def as_blocks(rows: Matrix) -> Matrix:
    """(rows, n) as (blocks, n, BLOCK), padded with zeros."""
    if spare := -len(rows) % BLOCK:
        rows = np.concatenate([rows, np.zeros((spare, rows.shape[1]), np.float32)])
    return np.ascontiguousarray(rows.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1), np.float32)


def forward(layers: Iterable[tuple[Any, Any]], columns: Any, tanh: Callable[..., Any]) -> Any:
    """Logits from (weight, bias) pairs, for numpy arrays or torch tensors that hold one flow in each column."""
    for depth, (weight, bias) in enumerate(layers):
        if depth:
            tanh(columns, out=columns)
        columns = weight @ columns
        columns += bias
    return columns


@dataclass(frozen=True, eq=False)
class Network:
    """Dense layers with tanh between them. Each weight is (outputs, inputs); the last gives one logit per class.

    `graph` is the first block's learned matrix: `graph[i, j]` is what input j passes to input i in one hop.
    """

    weights: tuple[Matrix, ...]
    biases: tuple[Matrix, ...]
    architecture: Architecture = field(default_factory=Architecture)
    graph: Matrix | None = None

    @property
    def inputs(self) -> int:
        return int(self.weights[0].shape[1])

    @property
    def outputs(self) -> int:
        return len(self.biases[-1])

    @cached_property
    def _layers(self) -> list[tuple[Matrix, Matrix]]:
        return [
            (np.ascontiguousarray(weight), np.repeat(bias[:, None], BLOCK, axis=1))
            for weight, bias in zip(self.weights, self.biases, strict=True)
        ]

    def logits(self, x: Matrix) -> Matrix:
        """(classes, rows) logits for a (rows, inputs) matrix in either memory order."""
        blocks = -(-len(x) // BLOCK)
        logits = np.empty((self.outputs, blocks, BLOCK), np.float32)
        for start in range(0, len(x), CHUNK):
            chunk = forward(self._layers, as_blocks(x[start : start + CHUNK]), np.tanh)
            logits[:, start // BLOCK : (start + CHUNK) // BLOCK] = chunk.transpose(1, 0, 2)
        return logits.reshape(self.outputs, blocks * BLOCK)[:, : len(x)]

    def scores(self, x: Matrix) -> NDArray[np.float64]:
        return attack_scores(self.logits(x))

    def reading(self, centre: NDArray[Any], scale: NDArray[Any]) -> Self:
        """This network, trained on `(x - centre) * scale`, as one that reads `x` itself."""
        first = self.weights[0] * scale.astype(np.float64)
        return replace(
            self,
            weights=(first.astype(np.float32), *self.weights[1:]),
            biases=((self.biases[0] - first @ centre).astype(np.float32), *self.biases[1:]),
        )

    def check(self, inputs: int, classes: int) -> None:
        sizes = (inputs, *self.architecture.widths, classes)
        expected = {"graph": (inputs, inputs)} if self.graph is not None else {}
        for depth, (before, after) in enumerate(pairwise(sizes)):
            expected |= {f"weight.{depth}": (after, before), f"bias.{depth}": (after,)}
        arrays = self.to_arrays()
        if min(sizes) < 1 or {name: array.shape for name, array in arrays.items()} != expected:
            raise ModelError(f"the network's layers do not have the sizes {sizes} that its recipe and classes need")
        # The bound also refuses NaN, and keeps every sum finite.
        if not all(array.dtype == np.float32 and (np.abs(array) < 1e15).all() for array in arrays.values()):
            raise ModelError("the network's weights must be finite 32-bit floats")

    def to_arrays(self) -> dict[str, Matrix]:
        return {
            **{f"weight.{depth}": weight for depth, weight in enumerate(self.weights)},
            **{f"bias.{depth}": bias for depth, bias in enumerate(self.biases)},
            **({} if self.graph is None else {"graph": self.graph}),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Matrix], architecture: Architecture) -> Self:
        depths = range(len(architecture.widths) + 1)
        try:
            weights, biases = (tuple(arrays[f"{kind}.{depth}"] for depth in depths) for kind in ("weight", "bias"))
        except KeyError as error:
            raise ModelError(f"the model file lacks the tensor {error}") from None
        return cls(weights, biases, architecture, arrays.get("graph"))


def attack_log_odds(logits: Matrix) -> NDArray[np.float64]:
    """Log odds of any attack against benign, which is class 0."""
    margins = logits[1:].astype(np.float64) - logits[0]
    top: NDArray[np.float64] = margins.max(axis=0)
    if len(margins) > 1:
        top += np.log(sum(np.exp(margins - top)))  # Python's sum: numpy's order of summation depends on the shape
    return top


def attack_scores(logits: Matrix) -> NDArray[np.float64]:
    """The probability of an attack, with the far tails compressed so that they keep their order and never reach 1."""
    odds = attack_log_odds(logits)
    excess = np.maximum(np.abs(odds) - CALIBRATED_LOG_ODDS, 0)
    scores: NDArray[np.float64] = 1 / (1 + np.exp(np.copysign(excess - np.log1p(excess), odds) - odds))
    return scores
