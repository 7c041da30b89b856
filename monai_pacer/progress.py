"""Progress bars with the time remaining."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from monai_pacer import distributed

_LOG_INTERVAL_SECONDS = 15


class _LoggedBar(tqdm):
    """Prints whole lines, so that in a log file no other message runs into the bar."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            print(self, file=sys.stderr, flush=True)
        return False


def progress(items: Iterable | None, description: str, unit: str = "image", **options: Any) -> tqdm:
    """Return a bar on standard error. Off a terminal it prints a line now and then. Only the first process shows it."""
    kind, interval = (tqdm, 0.2) if sys.stderr.isatty() else (_LoggedBar, _LOG_INTERVAL_SECONDS)
    timing = {"mininterval": interval, "maxinterval": 2 * _LOG_INTERVAL_SECONDS, "delay": interval}
    return kind(items, description, unit=unit, leave=False, disable=distributed.rank() > 0, **timing, **options)
