"""Draws the report in a second process.

Loading Matplotlib takes as long as loading Numba, and one process can load only one thing at a time. So this one
starts first and is ready when the results are. It ends by itself if the command dies.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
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


def _warm_up() -> None:
    """Start Numba while there is time. If it has to compile, so has the command, and this process takes a share."""
    import numpy as np
    from numba.core.event import install_recorder

    from stokesbtd.core.quantities import dop

    with install_recorder("numba:compile") as compiled:
        dop(np.ones((3, 1, 1), np.float32))
    if compiled.buffer:
        threading.Thread(target=_compile_later_steps, daemon=True).start()


def _compile_later_steps() -> None:
    """With no noise to remove, this skips the patch filter, which the command compiles first."""
    from stokesbtd import analyze, simulate

    scene = simulate.regions((48, 48), 2, snr=40)
    analyze(scene.intensities.astype("float32"), scene.instrument, noise=0, register=False).table()


if __name__ == "__main__":
    gc.disable()
    from stokesbtd.plot.report import ReportData, report, save_png

    _warm_up()
    content, path = pickle.load(sys.stdin.buffer)
    save_png(report(ReportData(**content)), path)
    os._exit(0)  # the command waits, and nothing is left to tidy up
