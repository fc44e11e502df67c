"""Times, from numbers in any unit and from text in the usual spellings, as microseconds since 1970."""

import re
from bisect import bisect
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from flowwarden.bytewise import Bytes, byte_at, first_bytes, float_of, is_space, loop, trimmed, word_at
from flowwarden.formats.cells import INSTANT, TEXT, Cells, Column, opened
from flowwarden.formats.numbers import (
    LOWER_CASE,
    MINUS,
    NINE,
    PLUS,
    POINT,
    UNKNOWN,
    UNREADABLE,
    UNUSUAL,
    ZERO,
    Floats,
    digits_at,
    fill_unusual,
    integer_at,
    is_digits,
    number_in,
    spelled_number,
)
from flowwarden.formats.texts import read_texts

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "auto": 0.0}
ANY_ORDER, DAY_FIRST, MONTH_FIRST = range(3)
DATE_ORDERS = {None: ANY_ORDER, "day-first": DAY_FIRST, "month-first": MONTH_FIRST}
DAY = 86400  # seconds
_YEAR_2070 = 3_155_760_000e6  # no later, for an NTP time that was taken for a Unix time is 70 years ahead

# Zeros, a time that was masked, and Argus's default, which has no date.
_is_unset = re.compile(r"0000[-/]00[-/]00|0001-01-01|X{10}(\.X+)?$|[0-9]{1,2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?$").match
# A spreadsheet's day number (an exporter's seconds have six decimals), and an epoch number that it has rounded.
_is_spoiled = re.compile(r"[2-7][0-9]{4}[.,]([0-9]{1,5}|[0-9]{7,})|[1-9]([.,][0-9]{1,5})?[eE]\+?(0?9|1[0-9])").fullmatch

_SPACE, _COMMA, _COLON, _SLASH, _A, _T, _Z = b" ,:/atz"
_AM, _PM, _UTC, _GMT = (int.from_bytes(word, "little") for word in (b"am", b"pm", b"utc", b"gmt"))
_MONTHS = np.frombuffer(b"jan\0feb\0mar\0apr\0may\0jun\0jul\0aug\0sep\0oct\0nov\0dec\0", "<i4")
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


class Clock(NamedTuple):
    unit: str
    zone: str
    date_order: str | None


def read_times(column: Column, clock: Clock) -> Floats:
    scale, times = MICROSECONDS[clock.unit], np.empty(len(column.cells))
    rules = scale, DATE_ORDERS[clock.date_order], _zone_table(clock.zone)
    if _read_times(column.heap.bytes, column.cells, *rules, times):
        # A date may only have been hidden by JSON's escapes, or by spaces beyond ASCII.
        rows = times == UNUSUAL
        plain, again = column.take(rows).reworded(lambda it: re.sub(r"\s", " ", it)), times[rows]
        _read_times(plain.heap.bytes, plain.cells, *rules, again)
        times[rows] = again
        fill_unusual(times, column, lambda word: _spelled_time(word, scale))
    return times


def read_bare_hours(column: Column) -> Floats:
    """The hours of the times that could be on a 12-hour clock, and have no AM or PM."""
    texts, hours = read_texts(column, is_padded=True), np.empty(len(column.cells))
    _read_bare_hours(texts.heap.bytes, texts.cells, hours)
    return hours


@loop
def _read_times(heap: Bytes, cells: Cells, scale: float, order: int, zone: Floats, times: Floats) -> int:
    """The result is how many are `UNUSUAL`."""
    unusual = 0
    for row in range(len(cells)):
        kind, at, end = opened(cells[row])
        if kind == TEXT:
            at, end = trimmed(heap, at, end)
        if kind == INSTANT:
            time = float_of(word_at(heap, at))
        elif is_digits(heap, kind, at, end):
            time = _from_epoch(float(integer_at(heap, at, end - at)), scale)
        elif kind == TEXT and digits_at(heap, at, end) < min(6, end - at):
            time = _written_time(heap, at, end, order, zone)  # or else a number that a spreadsheet may have spoiled
        else:
            number = number_in(heap, kind, at, end, False)
            time = number if number == UNUSUAL else _from_epoch(number, scale)
        times[row], unusual = _if_plausible(time), unusual + (time == UNUSUAL)
    return unusual


@loop
def _read_bare_hours(heap: Bytes, cells: Cells, hours: Floats) -> None:
    for row in range(len(cells)):
        _, at, end = opened(cells[row])
        hours[row] = _bare_hour(heap, at, end)


@cache
def _zone_table(zone: str) -> Floats:
    """Rows of a time on the zone's clocks, and their offset from then on.

    Of an hour that the clocks repeat, the first is taken; one that they skip is unknown.
    """
    local = ZoneInfo(zone)

    def offset(second: int) -> float:
        return (datetime.fromtimestamp(second, local).utcoffset() or timedelta()).total_seconds()

    rows, step = [(-np.inf, offset(0))], 6 * DAY
    for before in range(0, int(_YEAR_2070 / 1e6), step) if zone != "UTC" else ():
        old, new = rows[-1][1], offset(before + step)
        if new != old:
            change = before + bisect(range(before, before + step), False, key=lambda second: offset(second) != old)
            rows += [(change + old, UNKNOWN), (change + new, new)] if new > old else [(change + old, new)]
    return np.array(rows, np.float64) * np.float64(1e6)


def _from_wall_clock(wall: float, zone: Floats) -> float:
    low, high = 0, len(zone)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if zone[middle, 0] <= wall else (low, middle)
    return float(wall - zone[low, 1])


def _from_epoch(number: float, scale: float) -> float:
    """With a `scale` of 0 the number's size tells its unit, as it has since 1973."""
    if abs(number) > 1e30:
        return UNREADABLE if number == UNREADABLE else UNKNOWN
    if not scale:
        scale = 1e6 if number <= 1e11 else 1e3 if number <= 1e14 else 1.0 if number <= 1e17 else 1e-3
    return float(np.rint(number * scale))


def _if_plausible(time: float) -> float:
    """A time outside 1970 to 2069 is unknown. So is zero as any zone writes it."""
    if time <= 14 * 3600e6:
        return time if time == UNUSUAL or (time > 0 and np.rint(time / 900e6) * 900e6 != time) else UNKNOWN
    return time if time < _YEAR_2070 or time == UNREADABLE else UNKNOWN


def _spelled_time(text: str, scale: float) -> float:
    """What the compiled loop has left."""
    if _is_spoiled(text):
        return UNREADABLE
    return UNKNOWN if _is_unset(text) else _if_plausible(_from_epoch(spelled_number(text, False, True), scale))


def _written_time(text: Bytes, at: int, end: int, order: int, zone: Floats) -> float:
    """A date that may have a weekday before it and a time after it. Otherwise `UNUSUAL`."""
    days, after = _date(text, at, end, order)
    if after < 0 and 3 <= _letters_at(text, at, end) <= 9:
        at = _after(text, at + _letters_at(text, at, end), end, _COMMA)
        if _next(text, at, end) == _SPACE:
            days, after = _date(text, _after_spaces(text, at, end), end, order)
    if after < 0:
        return UNUSUAL
    microseconds = 0
    if after < end:
        at = _after_spaces(text, _after(text, after, end, _COMMA), end)
        if byte_at(text, after) | LOWER_CASE == _T:
            at += 1
        elif byte_at(text, at - 1) != _SPACE:
            return UNUSUAL
        microseconds, after = _time_of_day(text, at, end)
        if after < 0:
            return UNUSUAL
    wall = float(days * DAY * 1_000_000 + microseconds)
    if after == end:
        return _from_wall_clock(wall, zone)
    minutes, after = _offset(text, after, end)
    return wall - minutes * 60e6 if after == end else UNUSUAL


def _bare_hour(text: Bytes, start: int, end: int) -> float:
    """The hour of a time that ends in hours and minutes, or seconds too, if it could be on a 12-hour clock."""
    at = end
    while at - 3 > max(start, end - 7) and byte_at(text, at - 3) == _COLON and digits_at(text, at - 2, at) == 2:
        at -= 3
    digits = 2 if at - 2 > start and digits_at(text, at - 2, at) == 2 else 1
    if at == end or at - digits <= start or digits_at(text, at - digits, at) < digits:
        return UNKNOWN
    hour, before = integer_at(text, at - digits, digits), byte_at(text, at - digits - 1)
    return float(hour) if 1 <= hour <= 12 and (before == _SPACE or before == _T - LOWER_CASE) else UNKNOWN


# Each of the parsers below gives a value and the position after it, which is -1 if the text is something else.


def _date(text: Bytes, at: int, end: int, order: int) -> tuple[int, int]:
    """Days since 1970."""
    first, first_digits, at = _date_part(text, at, end)
    mark = _next(text, at, end)
    if first < 0 or first_digits > 4 or not (_is_date_mark(mark) and mark != _COMMA):
        return 0, -1
    second, second_digits, after = _date_part(text, _after(text, at + 1, end, _SPACE), end)
    at = after
    while _is_date_mark(_next(text, at, end)):
        at += 1
    third, third_digits, last = _date_part(text, at, end)
    if second < 0 or second_digits > 2 or at == after or not 0 < third_digits <= 4:
        return 0, -1

    year = third + 2000 if third < 100 else third
    seems_day_first = first > 12 or first == second or mark == POINT
    if first_digits == 4:
        year, month, day = first, second, third
    elif first_digits and (not second_digits or order == DAY_FIRST or (order == ANY_ORDER and seems_day_first)):
        month, day = second, first
    elif second_digits and (not first_digits or order == MONTH_FIRST or second > 12):
        month, day = first, second
    else:
        return 0, -1
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= month <= 12 or not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (is_leap and month == 2):
        return 0, -1
    leap_days = (year - 1969) // 4 - (year - 1901) // 100 + (year - 1601) // 400 + (is_leap and month > 2)
    return (year - 1970) * 365 + leap_days + _DAYS_BEFORE[month - 1] + day - 1, last


def _date_part(text: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """A number, or a month's name, with its count of digits."""
    number, after = _number(text, at, end, 5)
    if after > at:
        return number, after - at, after
    letters = _letters_at(text, at, end)
    for month in range(12 if 3 <= letters <= 9 else 0):
        if _lower_case_word(text, at, end, 3) == _MONTHS[month]:
            return month + 1, 0, at + letters
    return -1, 0, at


def _time_of_day(text: Bytes, start: int, end: int) -> tuple[int, int]:
    """Microseconds since midnight."""
    hour, at = _number(text, start, end, 2)
    minute, after = _number(text, at + 1, end, 2)
    if at == start or after != at + 3 or byte_at(text, at) != _COLON:
        return 0, -1
    at, second, fraction = after, 0, 0
    if _next(text, at, end) == _COLON:
        second, at = _number(text, at + 1, end, 2)
        if at != after + 3:
            return 0, -1
        mark, places = _next(text, at, end), digits_at(text, at + 1, end)
        if (mark == POINT or mark == _COMMA) and places > 0:
            fraction = integer_at(text, at + 1, min(places, 6))
            for _ in range(places, 6):
                fraction *= 10
            at += 1 + places
    while is_space(_next(text, at, end)):
        at += 1
    half = _lower_case_word(text, at, end, 2)
    if half == _AM or half == _PM:
        hour, at = hour % 12 + 12 * (half == _PM), _after(text, at + 2, end, _SPACE)
    if hour > 23 or minute > 59 or second > 60:
        return 0, -1
    return ((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction, at


def _offset(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Minutes ahead of UTC."""
    name = _lower_case_word(text, at, end, 3)
    at += 3 if name == _UTC or name == _GMT else int(_next(text, at, end) | LOWER_CASE == _Z)
    sign = _next(text, at, end)
    if sign != PLUS and sign != MINUS:
        return 0, at
    hours, after = _number(text, at + 1, end, 2)
    before = _after(text, after, end, _COLON)
    minutes, last = _number(text, before, end, 2)
    if after != at + 3 or last == before + 1:
        return 0, -1
    return (hours * 60 + minutes) * (1 if sign == PLUS else -1), last


def _number(text: Bytes, at: int, end: int, most_digits: int) -> tuple[int, int]:
    value, end = 0, min(end, at + most_digits)
    while at < end and ZERO <= byte_at(text, at) <= NINE:
        value, at = value * 10 + byte_at(text, at) - ZERO, at + 1
    return value, at


def _next(text: Bytes, at: int, end: int) -> int:
    return byte_at(text, at) if at < end else 0


def _after(text: Bytes, at: int, end: int, optional: int) -> int:
    return at + (_next(text, at, end) == optional)


def _after_spaces(text: Bytes, at: int, end: int) -> int:
    while _next(text, at, end) == _SPACE:
        at += 1
    return at


def _letters_at(text: Bytes, at: int, end: int) -> int:
    count = 0
    while _A <= _next(text, at + count, end) | LOWER_CASE <= _Z:
        count += 1
    return count


def _lower_case_word(text: Bytes, at: int, end: int, letters: int) -> int:
    return first_bytes(word_at(text, at) | 0x202020, letters) if at + letters <= end else 0


def _is_date_mark(byte: int) -> bool:
    return byte == _SPACE or _COMMA <= byte <= _SLASH  # also - and .
