"""Hands a function to numba with all that it calls, and takes a fingerprint of what goes into its machine code."""

import hashlib
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from flowwarden_model.compiled.cache import MachineCodeCache

# What numba can call already: functions that `dispatcher` has met, and the steps of `instructions`.
known: set[object] = set()
_CONSTANT = (int, float, bytes, str, tuple, np.generic, np.dtype)
# A call copies seven words for each array that it passes, which costs more than most of these functions do.
_CALLEE = {"forceinline": True, "no_cfunc_wrapper": True, "no_cpython_wrapper": True}


def dispatcher(function: Any, options: dict[str, Any]) -> Callable[..., Any]:
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    if compiled is not function:  # as it is under NUMBA_DISABLE_JIT
        parts = list(_parts(function, set()))
        fingerprint = hashlib.sha256(repr((options, _CALLEE)).encode() + b"".join(parts)).hexdigest()
        compiled._cache = MachineCodeCache(function, fingerprint)
    return compiled  # type: ignore[no-any-return]


def _parts(function: Any, seen: set[object]) -> Iterator[bytes]:
    """The code and constants of a function and of those that it calls, which are made known to numba on the way."""
    seen.add(function)
    if (module := function.__globals__.get("INSTRUCTIONS")) and module not in seen:
        seen.add(module)
        yield Path(str(importlib.import_module(module).__file__)).read_bytes()
    codes, names = [function.__code__], list[str]()
    for code in codes:
        codes += [it for it in code.co_consts if isinstance(it, CodeType)]
        constants = [it for it in code.co_consts if not isinstance(it, CodeType)]
        yield repr((code.co_code, constants, code.co_names, function.__defaults__)).encode()
        names += code.co_names
    values = [function.__globals__.get(name) for name in names]
    values += [vars(it).get(name) for it in values if isinstance(it, ModuleType) and _is_ours(it) for name in names]
    for value in values:
        if isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, _CONSTANT):
            yield repr(value).encode()
        elif isinstance(value, FunctionType) and value not in seen:
            seen.add(value)
            yield from _parts(_make_known(value), seen)


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.startswith("flowwarden")


def _make_known(callee: Any) -> Any:
    """Returns the plain function. One without a decorator is compiled with its caller's options."""
    plain = getattr(callee, "__wrapped__", callee)
    if callee not in known:
        known.add(callee)
        options = _CALLEE | getattr(callee, "numba_options", {})
        overload(callee, jit_options=options, strict=False)(lambda *arguments: plain)
    return plain
