"""Keeps machine code on disk, in files named after all that went into it.

Numba's own cache misses a change to a function that lies in another file, cannot be read where it cannot be written,
as in a read-only container, and can mix up two versions of a function that two processes save at once.
"""

import contextlib
import hashlib
import os
import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from flowwarden_model.saving import replace_file

# Both are read, and the first that can be written to is. Each holds code that we run, so neither is shared by users.
FOLDERS = (
    Path(__file__).with_name("__pycache__"),
    Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "flowwarden", "compiled"),  # noqa: PTH111
)


class MachineCodeCache(NullCache):
    def __init__(self, function: Any, fingerprint: str) -> None:
        self._name, self._fingerprint = function.__name__, (function.__module__, fingerprint)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig, target_context.codegen())
        for folder in FOLDERS:
            # A power cut can leave a file empty or short.
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                parts = pickle.loads((folder / name).read_bytes())
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *parts)
        _announce()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self._name} reads a global array too large to be kept with its code: pass it in")
        name, content = self._file_name(sig, cres.codegen), dumps(cres._reduce())
        for folder in FOLDERS:
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                replace_file(folder / name, content)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = numba.__version__, sys.implementation.cache_tag, numba.config.BOUNDSCHECK
        key = repr((self._fingerprint, signature, codegen.magic_tuple(), versions))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.nbc"


@cache
def _announce() -> None:
    if sys.stderr.isatty():
        print("Compiling for this machine. That is needed only once.", file=sys.stderr)
