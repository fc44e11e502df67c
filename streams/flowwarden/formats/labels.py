"""Labels as the public data sets write them, reduced to `benign`, an attack's name, or null."""

import re
from collections.abc import Callable

import polars as pl

from flowwarden.formats.numbers import BLANKS

_BENIGN = {"benign", "normal", "0", "false", "good-ssh"}
_UNDECIDED = {*BLANKS, "background", "unknown", "outlier", "no label", "needmanuallabel", "cic"}
_UNNAMED = "malicious"
_CTU = re.compile(r"flow=(?:from-|to-)?(background|normal|botnet)")


def read_labels(label: pl.Series, attack: pl.Series | None) -> pl.Series:
    """`attack` names what `label` only calls malicious. It stands in where there is no `label`."""
    verdict = _each(label, _verdict)
    if attack is None:
        return verdict
    name = _each(attack, _attack_name)
    return name.zip_with(verdict.eq_missing(_UNNAMED) & name.is_not_null(), verdict)


def _each(text: pl.Series, read: Callable[[str], str | None]) -> pl.Series:
    distinct = text.drop_nulls().unique()
    meanings = pl.Series([read(value) for value in distinct], dtype=pl.String)
    return text.replace_strict(distinct, meanings, default=None, return_dtype=pl.String)


def _verdict(text: str) -> str | None:
    # CIC-IDS2017 has a dash in a lost encoding.
    text = text.strip().replace("\ufffd", "-")
    if ctu := _CTU.match(text.lower()):
        text = ctu[1]
    word = text.lower()
    if word in _UNDECIDED:
        return None
    return "benign" if word in _BENIGN else _UNNAMED if word in ("1", "true", _UNNAMED) else text


def _attack_name(text: str) -> str | None:
    name = _verdict(text)
    return None if name is None or name == "benign" or name.isdigit() else name
