"""The fastest way to read JSON: step through all the messages of a batch at once, from one value to the next.

An exporter's messages differ only in their values. A stencil holds the text that stands between those values. Every
byte of a message is either compared with that text or checked as part of a value, so what fits is valid JSON.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowwarden.formats.numbers import Mask, Positions
from flowwarden.formats.packed import Packed
from flowwarden.formats.strings import ascii_column

Kind = Literal["integer", "decimal", "string"]
WIDTHS = (16, 32, 64)
DECIMAL = r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"

Found = tuple[dict[str, pl.Series], Positions]  # columns, and the position of each row's message
Windows = NDArray[np.uint8]
Lengths = NDArray[np.uint8]
_ALL = slice(None)
_POWERS = 10 ** np.arange(9, dtype=np.uint64)
_MOST_AT_ONCE = 8192  # messages; with more, what one step loads has left the cache by the next
_COMPARED_AT_ONCE = 2**18  # bytes, likewise
_IS_DECIMAL = pl.first().str.contains(f"^{DECIMAL}$")


class Slot(NamedTuple):
    """A value that varies, and the texts that may follow it, each with the number of the slot that it leads to."""

    kind: Kind | None  # the first slot is the start of the message, and has none
    width: int
    key: str | None  # None if the value is only checked
    exits: Sequence[tuple[bytes, int]]


class Stencil(NamedTuple):
    slots: Sequence[Slot]
    constants: Mapping[str, pl.Series]  # keys whose value is part of the text

    def read(self, pieces: Packed) -> Found:
        """The messages that fit."""
        spans = pieces.spans(_MOST_AT_ONCE)
        parts = (self._read(pieces.take(span)) for span in spans)
        return joined([(columns, at + span.start) for (columns, at), span in zip(parts, spans, strict=True)])

    def _read(self, pieces: Packed) -> Found:
        everyone, sound = np.arange(pieces.size), np.ones(pieces.size, bool)
        at, reached, last = pieces.starts.copy(), np.zeros(pieces.size, np.int16), pieces.ends.max()
        found: dict[str, tuple[pl.Series, Positions | slice]] = {}
        for number, slot in enumerate(self.slots):
            waiting = reached == number
            rows: Positions | slice = _ALL if waiting.all() else np.flatnonzero(waiting)
            if not len(here := at[rows]):
                continue
            if slot.kind:
                lengths, valid, values = _READERS[slot.kind](pieces.windows(here, slot.width), bool(slot.key))
                here = np.minimum(here + lengths, last)  # one that has run past its end stays in the buffer
                if valid is not None:
                    sound[rows] &= valid
                if slot.key and values is not None:
                    found[slot.key] = values, rows
            for text, following in slot.exits:
                if _is_everywhere(pieces, here, text):
                    at[rows], reached[rows] = here + len(text), following
                    break
                fits, rows = pieces.windows(here, len(text)).view(f"S{len(text)}")[:, 0] == text, everyone[rows]
                at[going := rows[fits]], reached[going] = here[fits] + len(text), following
                rows, here = rows[~fits], here[~fits]
        positions = np.flatnonzero(sound & (reached == len(self.slots)) & (at == pieces.ends))
        columns = {key: value.new_from_index(0, len(positions)) for key, value in self.constants.items()}
        return columns | {key: _spread(*column, positions, pieces.size) for key, column in found.items()}, positions


def _is_everywhere(pieces: Packed, at: Positions, text: bytes) -> bool:
    step = min(_COMPARED_AT_ONCE // len(text), len(at))
    expected, parts = text * step, (at[first : first + step] for first in range(0, len(at), step))
    return all(expected.startswith(pieces.windows(part, len(text)).data) for part in parts)


def joined(parts: Sequence[Found]) -> Found:
    """In order of position. A key that a part lacks is null there."""
    if len(parts) == 1:
        return parts[0]
    tables = [pl.DataFrame({**columns, "": at}) for columns, at in parts]
    table = pl.concat(
        tables, how="vertical" if all(it.schema == tables[0].schema for it in tables) else "diagonal_relaxed"
    )
    positions = table[""].to_numpy()
    if (np.diff(positions) < 0).any():
        table = table[positions.argsort(kind="stable")]
    columns = table.rechunk().to_dict()
    return columns, columns.pop("").to_numpy()


def _spread(values: pl.Series, rows: Positions | slice, positions: Positions, size: int) -> pl.Series:
    """The values of `rows` at `positions`, with null for a message that did not have one."""
    if rows is _ALL:
        return values if len(positions) == size else values[positions.astype(np.uint32)]
    places = np.full(size, len(values), np.uint32)
    places[rows] = np.arange(len(values))
    return values.append(values.clear(1)).rechunk()[places[positions]]


def _before_first(stops: Mask) -> Lengths:
    """For each row, how many bytes stand before its first stop."""
    bits: NDArray[Any] = np.packbits(stops.reshape(-1), bitorder="little").view(f"<u{stops.shape[1] // 8}")
    lengths: Lengths = np.bitwise_count(bits - 1 & ~bits)
    return lengths


def _strings(windows: Windows, wanted: bool) -> tuple[Lengths, None, pl.Series | None]:
    """A string stops at anything but plain ASCII. If that is not its closing quote, no exit fits."""
    lengths = _before_first((windows.view(np.int8) < ord(" ")) | (windows == ord('"')) | (windows == ord("\\")))
    return lengths, None, ascii_column(windows, lengths) if wanted else None


def _decimals(windows: Windows, wanted: bool) -> tuple[Lengths, Mask, pl.Series | None]:
    stops = (windows.view(np.int8) <= ord(" ")) | (windows == ord(",")) | (windows | 0x20 == ord("}"))  # also ]
    lengths = _before_first(stops)
    text = ascii_column(windows, lengths)
    valid = text.to_frame().select(_IS_DECIMAL).to_series().to_numpy()
    return lengths, valid, text.cast(pl.Float64, strict=False) if wanted else None


def _integers(windows: Windows, wanted: bool) -> tuple[Lengths, Mask, pl.Series | None]:
    windows -= ord("0")
    lengths = _before_first(windows > 9)
    valid = (lengths == 1) | ((lengths - 1 < 19) & (windows[:, 0] != 0))
    if not wanted:
        return lengths, valid, None
    words, longest = windows.view("<u8"), min(int(lengths.max()), 19)
    values = _eight_digits(words[:, 0], np.minimum(lengths, 8) if longest > 8 else lengths)
    for done in range(8, longest, 8):
        digits = np.minimum(np.maximum(lengths, done) - done, 8)
        values = values * _POWERS.take(digits) + _eight_digits(words[:, done // 8], digits)
    signed = values.view(np.int64)
    return lengths, valid & (signed >= 0) if longest == 19 else valid, pl.Series(signed)


def _eight_digits(words: NDArray[np.uint64], digits: Lengths) -> NDArray[np.uint64]:
    """The number in the first `digits` bytes of each word: neighbours are joined in pairs, fours, then all eight."""
    values = words << (64 - digits * 8).astype(np.uint64)
    for bits, factor, mask in ((8, 10, 0x00FF00FF00FF00FF), (16, 100, 0x0000FFFF0000FFFF)):
        values *= (factor << bits) + 1
        values >>= bits
        values &= mask
    values *= (10_000 << 32) + 1
    values >>= 32
    return values


_READERS = {"integer": _integers, "decimal": _decimals, "string": _strings}
