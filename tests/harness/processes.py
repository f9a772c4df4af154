"""What Linux accounts to a process."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

# Fields of /proc/PID/stat, as proc(5) numbers them.
PARENT, USER_TICKS, SYSTEM_TICKS = 4, 14, 15


def cpu_seconds(pid: int) -> float:
    return sum(_stat(pid, USER_TICKS, SYSTEM_TICKS)) / os.sysconf("SC_CLK_TCK")


def children(parent: int) -> list[int]:
    found = []
    for pid in (int(it.name) for it in Path("/proc").glob("[0-9]*")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if _stat(pid, PARENT) == [parent]:
                found.append(pid)
    return found


def _stat(pid: int, *fields: int) -> list[int]:
    # The second field is a name in parentheses, which may itself have spaces and parentheses.
    from_third = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return [int(from_third[it - 3]) for it in fields]
