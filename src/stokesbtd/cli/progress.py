"""One line of progress on the standard error."""

import shutil
import sys
import time
from contextlib import AbstractContextManager

_PAUSE_ON_TERMINAL, _PAUSE_IN_LOG = 0.1, 10.0  # seconds between updates of one step


class ProgressLine(AbstractContextManager):
    """Call it with "Step" or "Step: detail". A terminal shows one changing line, and a log a line for each step."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.live = sys.stderr.isatty()
        self.step, self.shown_at, self.width = "", 0.0, 0

    def __call__(self, text: str) -> None:
        step, now = text.partition(":")[0], time.monotonic()
        pause = _PAUSE_ON_TERMINAL if self.live else _PAUSE_IN_LOG
        if self.quiet or (step == self.step and now - self.shown_at < pause):
            return
        self.step, self.shown_at = step, now
        if self.live:
            self._rewrite(text[: shutil.get_terminal_size().columns - 1])
        else:
            print(text, file=sys.stderr, flush=True)

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        if self.width:
            self._rewrite("")

    def _rewrite(self, text: str) -> None:
        print(text.ljust(self.width), end="\r", file=sys.stderr, flush=True)
        self.width = len(text)
