"""Checks that a kernel's rows do not depend on the batch around them."""

from pathlib import Path

from ._check import check_kernel
from ._core import version as __version__
from ._report import Report

__all__ = ["Report", "__version__", "check_kernel", "include_dir"]


def include_dir() -> str:
    """The folder that holds cobatch/plugin.h."""
    return str(Path(__file__).parent / "include")
