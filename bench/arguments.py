"""Types of command-line argument that the benchmarks share."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path


def program(text: str) -> str:
    """Its absolute path, since it may be run from another folder."""
    if not (found := shutil.which(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return str(Path(found).absolute())
