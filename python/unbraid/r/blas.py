"""Keeps torch from calling R's BLAS."""

import importlib
import importlib.util
import os
import sys


def import_torch_apart() -> None:
    """R's BLAS is visible to the whole process, so torch would call it in place of its own built-in MKL.

    That is slow with the reference BLAS, and crashes with a recent OpenBLAS, whose `sgemm_batch` differs from MKL's.
    """
    if "torch" in sys.modules or not hasattr(os, "RTLD_DEEPBIND") or not importlib.util.find_spec("torch"):
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        importlib.import_module("torch")
    finally:
        sys.setdlopenflags(flags)
