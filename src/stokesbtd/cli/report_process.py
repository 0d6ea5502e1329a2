"""Draws the report in a second process.

Loading Matplotlib takes as long as loading Numba, and one process can load only one thing at a time. So this one
starts first and is ready when the results are. It ends by itself if the command dies.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def report_process() -> Iterator[Callable[[dict[str, Any], Path], None]]:
    """Gives a stand-in for `pipeline.report.write_report`, which may be called once."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:

        def write_report(content: dict[str, Any], path: Path) -> None:
            errors = process.communicate(pickle.dumps((content, path)))[1].decode(errors="replace")
            if process.returncode:
                cause = errors.strip().rpartition("\n")[2] or f"status {process.returncode}"
                raise OSError(f"The report could not be written ({cause})")

        try:
            yield write_report
        finally:
            process.kill()


if __name__ == "__main__":
    gc.disable()
    from stokesbtd.plot.report import ReportData, report, save_png

    content, path = pickle.load(sys.stdin.buffer)
    save_png(report(ReportData(**content)), path)
    gc.freeze()
