"""Polling for what a cluster does in its own time."""

from __future__ import annotations

import time
from collections.abc import Callable
from http.client import HTTPException
from typing import TypeVar

T = TypeVar("T")


class Refused(Exception):
    """The API server or kubectl answered with an error."""


# What a request can raise while a server starts, restarts or has not yet seen a change.
TRANSIENT = (Refused, OSError, HTTPException)


def wait_for(what: str, check: Callable[[], T | None], seconds: float = 90) -> T:
    """The first result of `check` that is true. A timeout has the last error as its cause."""
    started = time.monotonic()
    while True:
        cause = None
        try:
            if result := check():
                return result
        except TRANSIENT as error:
            cause = error
        if time.monotonic() - started > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}") from cause
        time.sleep(0.05)
