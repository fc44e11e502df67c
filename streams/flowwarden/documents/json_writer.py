"""The compiled loop that writes a batch of JSON documents, by following the same steps for each row."""

import numpy as np
from numpy.typing import NDArray

from flowwarden.bytewise import BLOCK, Bytes, copy, loop, put_word
from flowwarden.documents.columns import CHOICE, JSON, MILLISECONDS, MISSING, PLAIN, SIZE_BITS, TIME, Codes

# Steps besides those that write a kind of column. UNQUOTED writes a JSON string into a longer one, and KNOWN only what
# goes around a value. OPEN and a CLOSE stand around members, and are taken back if none of those was known.
UNQUOTED, KNOWN, WORDS, OPEN, CLOSE, CLOSE_STRING = range(CHOICE + 1, CHOICE + 7)
# `before` and `after` go around a known value, and `instead` stands for a null; each is a span of the template's words.
# A column's `count` choices are such spans too, and begin at `first` among those of all columns.
STEP = np.dtype([(name, np.int64) for name in ("action", "before", "after", "instead", "column", "first", "count")])

_SIZE = (1 << SIZE_BITS) - 1
_LONGEST_NUMBER = len("2025-03-03T09:00:01.250000Z")
_ZERO, _MINUS, _T, _COLON, _POINT, _ZULU = b"0-T:.Z"
_MICROSECONDS, _DAY = 10**6, 86_400
_TEN = np.uint64(10)


def write_rows(steps: NDArray[np.void], words: Bytes, choices: Codes, codes: Codes, text: Bytes) -> tuple[bytes, Codes]:
    """The documents end to end, and where each begins and the last ends. `codes` has a row for each document."""
    out, edges = np.empty(_room(steps, choices, codes) + BLOCK, np.uint8), np.zeros(len(codes) + 1, np.int64)
    _write(steps, words, choices, codes, text, np.empty(2 * len(steps), np.int64), out, edges)
    return out[: edges[-1]].tobytes(), edges


@loop
def _room(steps: NDArray[np.void], choices: Codes, codes: Codes) -> int:
    total = 0
    for number in range(len(steps)):
        step = steps[number]
        action, column = step["action"], step["column"]
        total += len(codes) * ((step["before"] & _SIZE) + (step["after"] & _SIZE) + (step["instead"] & _SIZE))
        if action < JSON:
            total += len(codes) * _LONGEST_NUMBER
        elif action == CHOICE:
            for row in range(len(codes)):
                if 0 <= codes[row, column] < step["count"]:
                    total += choices[step["first"] + codes[row, column]] & _SIZE
                elif codes[row, column] != MISSING:
                    raise IndexError("a code is none of its column's choices")
        elif action in (JSON, PLAIN, UNQUOTED):
            for row in range(len(codes)):
                total += codes[row, column] & _SIZE
    return total


@loop
def _write(
    steps: NDArray[np.void],
    words: Bytes,
    choices: Codes,
    codes: Codes,
    text: Bytes,
    opened: Codes,
    out: Bytes,
    edges: Codes,
) -> None:
    """`opened` has, for each member that is still open, where its name begins and where its content does."""
    at = 0
    for row in range(len(codes)):
        depth = 0
        for number in range(len(steps)):
            step = steps[number]
            action = step["action"]
            if action < WORDS:
                code = codes[row, step["column"]]
                if code == MISSING:
                    at = _span(words, step["instead"], out, at)
                elif action == CHOICE:
                    at = _span(words, choices[step["first"] + code], out, at)
                else:
                    at = _value(action, code, text, out, _span(words, step["before"], out, at))
                    at = _span(words, step["after"], out, at)
            elif action == WORDS:
                at = _span(words, step["before"], out, at)
            elif action == OPEN:
                opened[depth], at = at, _span(words, step["before"], out, at)
                opened[depth + 1], depth = at, depth + 2
            else:
                depth -= 2
                if at == opened[depth + 1]:
                    at = _span(words, step["instead"], out, opened[depth])
                else:  # the bracket takes the place of the last member's comma
                    at = _span(words, step["after"], out, at - (action == CLOSE))
        edges[row + 1] = at


def _value(action: int, code: int, text: Bytes, out: Bytes, at: int) -> int:
    if action == TIME:
        return _time(code, out, at)
    if action < JSON:
        return _integer(code // 1000 if action == MILLISECONDS else code, out, at)
    if action == UNQUOTED:
        code += (1 << SIZE_BITS) - 2  # a byte later, and two shorter
    return at if action == KNOWN else _span(text, code, out, at)


def _span(text: Bytes, span: int, out: Bytes, at: int) -> int:
    copy(text, span >> SIZE_BITS, span & _SIZE, out, at)
    return at + (span & _SIZE)


def _integer(number: int, out: Bytes, at: int) -> int:
    if number < 0:
        put_word(out, at, _MINUS)
        at, number = at + 1, -number
    width, limit = 1, 10
    while width < 19 and number >= limit:
        width, limit = width + 1, limit * 10
    return _digits(number, width, out, at)


def _digits(number: int, width: int, out: Bytes, at: int) -> int:
    rest = np.uint64(number)
    for place in range(at + width - 1, at - 1, -1):
        out[np.uint64(place)], rest = np.uint64(_ZERO) + rest % _TEN, rest // _TEN
    return at + width


def _time(microseconds: int, out: Bytes, at: int) -> int:
    """RFC 3339, with no fraction on a whole second. The year must be from 1 to 9999."""
    seconds, fraction = microseconds // _MICROSECONDS, microseconds % _MICROSECONDS
    year, month, day = _date(seconds // _DAY)
    clock = seconds % _DAY
    at = _digits(year, 4, out, at)
    hour, minute, second = clock // 3600, clock // 60 % 60, clock % 60
    for mark, number in ((_MINUS, month), (_MINUS, day), (_T, hour), (_COLON, minute), (_COLON, second)):
        put_word(out, at, mark)
        at = _digits(number, 2, out, at + 1)
    if fraction:
        put_word(out, at, _POINT)
        at = _digits(fraction, 6, out, at + 1)
    put_word(out, at, _ZULU)
    return at + 1


def _date(days: int) -> tuple[int, int, int]:
    """From days since 1970. Years are counted from March, which puts a leap day last, and in eras of 400."""
    era, day_of_era = (days + 719_468) // 146_097, (days + 719_468) % 146_097
    year = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096) // 365
    day_of_year = day_of_era - (365 * year + year // 4 - year // 100)
    month = (5 * day_of_year + 2) // 153
    return 400 * era + year + (month >= 10), (month + 2) % 12 + 1, day_of_year - (153 * month + 2) // 5 + 1
