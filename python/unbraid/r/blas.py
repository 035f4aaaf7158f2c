"""Keeps torch from calling R's BLAS.

R's BLAS is visible to the whole process, so torch would call it in place of its own built-in MKL. That is slow
with the reference BLAS, and crashes with a recent OpenBLAS, whose `sgemm_batch` differs from MKL's.
"""

import ctypes
import importlib
import importlib.util
import os
import sys
from functools import cache


@cache
def import_torch_apart() -> None:
    if not hasattr(os, "RTLD_DEEPBIND") or not importlib.util.find_spec("torch"):
        return
    if "torch" in sys.modules:
        process = ctypes.CDLL(None)
        clashes = hasattr(process, "openblas_get_config") and hasattr(process, "sgemm_batch_")
        if clashes and sys.modules["torch"].backends.mkl.is_available():
            raise ImportError(
                "torch was imported earlier in this session and is bound to R's OpenBLAS, with which it would "
                'crash; restart R, and call dfi(map = "flow") before anything else imports torch'
            )
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        importlib.import_module("torch")
    finally:
        sys.setdlopenflags(flags)
