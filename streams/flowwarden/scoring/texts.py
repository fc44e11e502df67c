"""Bounds the texts that an exporter chooses, before any stage copies them into a document or a Kafka message."""

import hashlib
from collections.abc import Collection

import polars as pl

FREE_TEXT_COLUMNS = ("exporter", "id", "label")
MAX_TEXT_BYTES = 512
_DIGEST_BYTES = 8
_FEW = 200  # texts, which Python measures sooner than polars gets ready to


def shorten_texts(flows: pl.DataFrame, keep: Collection[str] = ()) -> pl.DataFrame:
    """The columns in `keep` are left as they are."""
    for name in FREE_TEXT_COLUMNS:
        column = flows.get_column(name, default=None)
        if name in keep or column is None or column.dtype != pl.String or column.null_count() == len(column):
            continue
        if len(column) <= _FEW and all(len(it.encode()) <= MAX_TEXT_BYTES for it in column.to_list() if it):
            continue
        if (too_long := column.str.len_bytes().to_numpy() > MAX_TEXT_BYTES).any():
            texts = column.filter(too_long).unique().to_list()
            flows = flows.with_columns(column.replace(texts, list(map(shortened, texts))))
    return flows


def all_shortened(texts: list[str | None]) -> list[str | None]:
    if max(map(len, filter(None, texts)), default=0) <= MAX_TEXT_BYTES // 4:  # a character has up to four bytes
        return texts
    return [text and shortened(text) for text in texts]


def shortened(text: str) -> str:
    """A long text ends in a hash of the whole, so that different texts stay different."""
    if len(encoded := text.encode(errors="replace")) <= MAX_TEXT_BYTES:
        return text
    ending = "…" + hashlib.blake2b(encoded, digest_size=_DIGEST_BYTES).hexdigest()
    return encoded[: MAX_TEXT_BYTES - len(ending.encode())].decode(errors="ignore") + ending
