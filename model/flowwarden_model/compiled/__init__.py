"""Decorators for the functions that numba compiles. Numba is imported at the first call, which takes half a second.

The plain functions that one calls are compiled into it, and need no decorator. Compiled code checks no bounds unless
NUMBA_BOUNDSCHECK=1 is set, and NUMBA_DISABLE_JIT=1 runs it all as Python.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    return _at_first_call(function, {})


def loop(function: Function) -> Function:
    """For a function that makes no array, nor calls one that does. It is several times faster at passing arrays on,
    since it counts no references to them, and it does not check for division by zero.
    """
    return _at_first_call(function, {"_nrt": False, "error_model": "numpy"})


def _at_first_call(function: Function, options: dict[str, Any]) -> Function:
    @functools.cache
    def machine_code() -> Callable[..., Any]:
        from flowwarden_model.compiled.compiler import dispatcher

        return dispatcher(function, options)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return machine_code()(*arguments)

    call.__dict__["numba_options"] = options
    return cast(Function, call)
