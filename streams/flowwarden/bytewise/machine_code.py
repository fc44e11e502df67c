"""The steps of `bytewise`, spelled out for LLVM."""

from typing import Any

from llvmlite import ir
from numba import types

from flowwarden import bytewise
from flowwarden_model.compiled.instructions import WORD, repeated, step

_BYTE, _DOUBLE = ir.IntType(8), ir.DoubleType()
_BLOCK = ir.VectorType(_BYTE, bytewise.BLOCK)
_ZERO_COUNTS = ir.IntType(1)(0)  # LLVM may not assume that some bit is set


def _repeated(builder: Any, byte: Any) -> Any:
    return repeated(builder, builder.trunc(byte, _BYTE), bytewise.BLOCK)


def _as_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(bytewise.BLOCK)), WORD)


@step(bytewise.byte_at, types.int64)
def _byte_at(builder: Any, text: Any, at: Any) -> Any:
    return builder.zext(builder.load(text(at, _BYTE)), WORD)


@step(bytewise.word_at, types.int64)
def _word_at(builder: Any, text: Any, at: Any) -> Any:
    return builder.load(text(at, WORD), align=1)


@step(bytewise.put_word, types.none)
def _put_word(builder: Any, text: Any, at: Any, word: Any) -> None:
    builder.store(word, text(at, WORD), align=1)


@step(bytewise.copy_block, types.none)
def _copy_block(builder: Any, source: Any, at: Any, target: Any, to: Any) -> None:
    builder.store(builder.load(source(at, _BLOCK), align=1), target(to, _BLOCK), align=1)


@step(bytewise.bytes_between, types.int64)
def _bytes_between(builder: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    above_low = builder.sub(builder.load(text(at, _BLOCK), align=1), _repeated(builder, low))
    return _as_bits(builder, builder.icmp_unsigned("<=", above_low, _repeated(builder, builder.sub(high, low))))


@step(bytewise.bytes_differing, types.int64)
def _bytes_differing(builder: Any, text: Any, at: Any, other: Any, other_at: Any) -> Any:
    blocks = builder.load(text(at, _BLOCK), align=1), builder.load(other(other_at, _BLOCK), align=1)
    return _as_bits(builder, builder.icmp_unsigned("!=", *blocks))


step(bytewise.lowest_bit, types.int64)(lambda builder, bits: builder.cttz(bits, _ZERO_COUNTS))
step(bytewise.highest_bit, types.int64)(lambda builder, bits: builder.sub(WORD(63), builder.ctlz(bits, _ZERO_COUNTS)))
step(bytewise.bit_count, types.int64)(lambda builder, bits: builder.ctpop(bits))
step(bytewise.shifted_left, types.int64)(lambda builder, word, bits: builder.shl(word, bits))
step(bytewise.bits_of, types.int64)(lambda builder, number: builder.bitcast(number, WORD))
step(bytewise.float_of, types.float64)(lambda builder, bits: builder.bitcast(bits, _DOUBLE))
