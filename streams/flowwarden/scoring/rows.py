"""The scored rows of a batch that may become alerts.

They are one or two of a hundred, and making a table of them would cost more than writing their alerts.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.documents.columns import Mask
from flowwarden_model.arrays import Matrix
from flowwarden_model.flows.headers import Headers, numbers
from flowwarden_model.model import Model, Verdicts

_READ_WHOLE = 500  # rows, up to which reading a whole column costs less than having polars pick from it


class ScoredRows:
    """The rows at `positions` of `flows`, or all. `verdicts`, and `features` if they are at hand, are of all."""

    def __init__(
        self,
        flows: pl.DataFrame,
        verdicts: Verdicts,
        features: Matrix | None = None,
        positions: NDArray[np.intp] | None = None,
    ) -> None:
        self._whole, self._features = (flows, verdicts), features
        self._flows, self._picked = flows, positions  # `_picked` is None once `_flows` has no other rows
        self.positions = np.arange(flows.height) if positions is None else positions
        self.verdicts = verdicts if positions is None else Verdicts._make(it[positions] for it in verdicts)

    @classmethod
    def of(cls, table: pl.DataFrame) -> Self:
        """All of a table from `verdicts.add_verdicts`."""
        return cls(table, Verdicts._make(table.get_column(name).to_numpy() for name in Verdicts._fields))

    def __len__(self) -> int:
        return len(self.positions)

    def only(self, kept: Mask) -> "ScoredRows":
        return ScoredRows(*self._whole, self._features, self.positions[kept])

    def table(self) -> pl.DataFrame:
        if self._picked is not None:
            self._flows, self._picked = self._flows[self._picked.astype(np.uint32)], None
        return self._flows

    def features(self, model: Model) -> Matrix:
        if self._features is None:
            return model.features(self.table())
        return self._features.T.take(self.positions, axis=1).T

    def headers(self) -> NDArray[np.void]:
        return self._pick(Headers(self._readable()).records)

    def numbers(self, names: Sequence[str]) -> NDArray[np.float64]:
        """A row for each of these columns, with NaN for null."""
        return self._pick(numbers(self._readable(), names, np.float64))

    def array(self, name: str) -> NDArray[Any]:
        return self._pick(self._readable().get_column(name).to_numpy())

    def listed(self, name: str) -> list[Any] | None:
        """None for a column that is missing, or null throughout."""
        column = self._readable().get_column(name, default=None)
        if column is None or column.null_count() == len(column):
            return None
        values = column.to_list()
        return values if self._picked is None else list(map(values.__getitem__, self._picked.tolist()))

    def _readable(self) -> pl.DataFrame:
        return self._flows if self._flows.height <= _READ_WHOLE else self.table()

    def _pick(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self._picked is None else values.take(self._picked, axis=-1)
