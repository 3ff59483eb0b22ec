"""The caller's side of a running pull or push."""

import logging
from collections.abc import Callable
from datetime import timedelta
from threading import Event

from ._errors import InputError
from .reports import Step


class Watch:
    """How a run goes, and who hears of it. The native module reads the public attributes."""

    def __init__(
        self,
        follow: bool,
        patience: float | None,
        progress: Callable[[Step], object] | None,
        stop: Event | None,
    ) -> None:
        if patience is not None and not 0 <= patience < timedelta.max.total_seconds():
            raise InputError(f"patience is a number of seconds, and can't be {patience}")
        self.follow = follow
        self.patience = None if patience is None else timedelta(seconds=patience)
        self.hear = progress or _log
        self.is_stopped = (stop or Event()).is_set


def _log(step: Step) -> None:
    if "message" in step:
        logging.getLogger("firndb").warning("%s", step["message"])
