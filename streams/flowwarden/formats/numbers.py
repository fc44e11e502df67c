"""Numbers from text. They are floats while they are converted: NaN is unknown, and infinity is unreadable."""

import math
import re
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flowwarden.bytewise import (
    Bytes,
    byte_at,
    bytes_between,
    float_of,
    loop,
    lowest_bit,
    shifted_left,
    trimmed,
    word_at,
)
from flowwarden.formats.cells import DECIMAL, FLOAT, TEXT, Cells, Column, opened

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]

UNKNOWN, UNREADABLE = math.nan, math.inf
UNUSUAL = -math.inf  # compiled code leaves the value to Python
BLANKS = ("", "-", "(empty)", "na", "n/a", "#n/a", "nan", "null", "none", "<none>", "\\n")
ZERO, NINE, MINUS, PLUS, POINT, EXPONENT = b"09-+.e"
LOWER_CASE = 0x20  # the bit that makes a letter lower case

_MAX_DIGITS, _MAX_POWER = 18, 22  # that an integer, and a float, hold exactly
_TENS = 10 ** np.arange(_MAX_DIGITS + 1, dtype=np.int64)
_FLOAT_TENS = np.array([float(10**power) for power in range(_MAX_POWER + 1)])
_FIVES = 5 ** np.arange(_MAX_POWER + 1, dtype=np.int64)

_PLAIN = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|nan)")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_HEX = re.compile(r"0x[0-9a-f]{1,12}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'\s\u2019])[0-9]{3}(\1[0-9]{3})*(?:(?!\1)[.,]([0-9]+))?")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+(e[-+]?[0-9]+)?")


def read_numbers(column: Column, is_whole: bool = False, decimal_comma: bool = False, highest: float = -1.0) -> Floats:
    """With a `highest`, they must be counts."""
    numbers = np.empty(len(column.cells))
    if _read_numbers(column.heap.bytes, column.cells, is_whole, float(highest), numbers):
        fill_unusual(numbers, column, lambda word: _checked(spelled_number(word, is_whole, decimal_comma), highest))
    return numbers


def each_word(column: Column, read: Callable[[str], float]) -> Floats:
    words, places = column.words()
    return np.array([read(word.strip()) if word else UNKNOWN for word in words], np.float64).take(places)


def fill_unusual(numbers: Floats, column: Column, read: Callable[[str], float]) -> None:
    rows = numbers == UNUSUAL
    numbers[rows] = each_word(column.take(rows), read)


class Vocabulary:
    """Reads a column with few distinct values, such as protocol names. Each value is worked out once."""

    _MAX_CACHED, _MAX_LENGTH = 2**14, 256

    def __init__(self, read: Callable[[str], float]) -> None:
        self._read = lru_cache(self._MAX_CACHED)(lambda word: UNKNOWN if word.lower() in BLANKS else read(word))

    def __call__(self, column: Column) -> Floats:
        return each_word(column, self.meaning)

    def meaning(self, word: str) -> float:
        return self._read(word) if len(word) <= self._MAX_LENGTH else UNREADABLE


@loop
def _read_numbers(heap: Bytes, cells: Cells, is_whole: bool, highest: float, numbers: Floats) -> int:
    """The result is how many are `UNUSUAL`."""
    unusual = 0
    for row in range(len(cells)):
        kind, at, end = opened(cells[row])
        if is_digits(heap, kind, at, end):
            number = float(integer_at(heap, at, end - at))
            numbers[row] = UNREADABLE if 0 <= highest < number else number
        else:
            number = number_in(heap, kind, at, end, is_whole)
            numbers[row] = number if number == UNUSUAL else _checked(number, highest)
            unusual += number == UNUSUAL
    return unusual


def is_digits(heap: Bytes, kind: int, at: int, end: int) -> bool:
    """Whether a cell is nothing but digits that `integer_at` can read, as most numbers are."""
    return kind == TEXT and 0 < digits_at(heap, at, end) == end - at <= _most_digits(heap, at)


def _most_digits(text: Bytes, at: int) -> int:
    return _MAX_DIGITS + (byte_at(text, at) < NINE)  # nanoseconds since 1970 have one more


def number_in(heap: Bytes, kind: int, at: int, end: int, is_whole: bool) -> float:
    if kind == TEXT or kind == DECIMAL:
        at, end = trimmed(heap, at, end)
        return plain_number(heap, at, end, is_whole and kind == TEXT) if at < end else UNKNOWN
    return float_of(word_at(heap, at)) if kind == FLOAT else UNUSUAL if kind else UNKNOWN


def _checked(number: float, highest: float) -> float:
    is_no_count = number < 0 or number > highest or number > np.floor(number)
    return UNREADABLE if highest >= 0 and is_no_count else number


def digits_at(text: Bytes, at: int, end: int) -> int:
    """How many digits stand there. Past a block, it is too many for any caller."""
    return min(lowest_bit(~bytes_between(text, at, ZERO, NINE)), end - at)


def integer_at(text: Bytes, at: int, digits: int) -> int:
    """The value of so many digits, which must fit 63 bits."""
    value = 0
    while digits > 0:
        # Eight at a time: neighbours are joined in pairs, then in fours, then all.
        count = min(digits, 8)
        word = shifted_left(word_at(text, at) & 0x0F0F0F0F0F0F0F0F, 64 - 8 * count)
        word = ((word & 0x00FF00FF00FF00FF) * 10 + (word >> 8)) & 0x00FF00FF00FF00FF
        word = ((word & 0x0000FFFF0000FFFF) * 100 + (word >> 16)) & 0x0000FFFF0000FFFF
        value = value * int(_TENS[count]) + (word & 0xFFFFFFFF) * 10_000 + (word >> 32)
        at, digits = at + count, digits - count
    return value


def plain_number(text: Bytes, at: int, end: int, is_whole: bool) -> float:
    """Such as 12, -0.5 or 1.5e-07, rounded as Python rounds it. Anything else is `UNUSUAL`."""
    is_negative = at < end and byte_at(text, at) == MINUS
    at += is_negative
    digits = digits_at(text, at, end)
    if not 0 < digits <= _most_digits(text, at):
        return UNUSUAL
    value, at, power = integer_at(text, at, digits), at + digits, 0
    if at < end and byte_at(text, at) == POINT:
        places = digits_at(text, at + 1, end)
        at, power = at + 1, -places
        if is_whole and places == 3 and value:  # the point may stand between thousands
            return UNUSUAL
        while not value and places > 1 and byte_at(text, at) == ZERO:
            at, places = at + 1, places - 1
        if places + (digits if value else 0) > _MAX_DIGITS:
            return UNUSUAL
        value, at = value * int(_TENS[places]) + integer_at(text, at, places), at + places
    if at + 1 < end and byte_at(text, at) | LOWER_CASE == EXPONENT:
        sign = byte_at(text, at + 1)
        at += 1 + (sign == MINUS or sign == PLUS)
        digits = digits_at(text, at, end)
        if not 0 < digits <= 2:
            return UNUSUAL
        power, at = power + integer_at(text, at, digits) * (-1 if sign == MINUS else 1), at + digits
    if at != end or abs(power) > _MAX_POWER or (power > 0 and value >= 2**53):
        return UNUSUAL
    number = float(value * _FLOAT_TENS[power]) if power >= 0 else _divided(value, -power)
    return -number if is_negative else number


def _divided(value: int, power: int) -> float:
    """By a power of ten. A value that is too long for a float would be rounded twice, so it gets a long division."""
    if value < 2**53:
        return float(value / _FLOAT_TENS[power])
    divisor, twos = int(_FIVES[power]), power
    quotient, rest = value // divisor, value % divisor
    while quotient < 2**54:
        quotient, rest, twos = (quotient << 8) + (rest << 8) // divisor, (rest << 8) % divisor, twos + 8
    return float(quotient | (rest > 0)) * float_of((1023 - twos) << 52)


def spelled_number(text: str, is_whole: bool, decimal_comma: bool) -> float:
    """Any spelling of a number. `is_whole` says that no fraction is expected, which settles 1,234 and 1.234."""
    text = text.lower()
    if text in BLANKS:
        return UNKNOWN
    if _PLAIN.fullmatch(text) and not (is_whole and _THOUSANDS.fullmatch(text)):
        return UNREADABLE if math.isinf(number := float(text)) else number
    if _HEX.fullmatch(text):
        return int(text, 16)
    if grouped := _GROUPED.fullmatch(text):
        mark, more_groups, fraction = grouped.groups()
        could_be_decimal = mark in ",." and not more_groups and not fraction
        if could_be_decimal and is_whole and text.endswith("000") and (mark == ",") == decimal_comma:
            return UNREADABLE  # one, or a thousand
        if is_whole or not could_be_decimal:
            return float(text.replace(mark, "").replace(",", "."))
        if not decimal_comma:
            return UNREADABLE
    return spelled_number(text.replace(",", "."), False, False) if _DECIMAL_COMMA.fullmatch(text) else UNREADABLE


def whole_number(text: str, highest: int) -> float:
    """A decimal from 0 to `highest`, where a name could stand too."""
    number = float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?", text) else UNREADABLE
    return number if number <= highest and number.is_integer() else UNREADABLE
