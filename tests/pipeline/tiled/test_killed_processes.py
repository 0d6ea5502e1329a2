"""The command line, with the worker processes that it starts."""

import subprocess
import sys
import time

import psutil
import pytest
import series_samples as series


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("undisturbed")
    source, _ = series.time_series(folder / "in", 8, (48, 200))
    return source, series.contents(run(source, folder / "a.zarr").path)


def start(source, output):
    options = ["--instrument=qlipp", "--swing=0.2", "--dark=100", "--method=cone", "--tile=128", "--workers=2"]
    options += ["--no-report"]
    code = "import sys; from stokesbtd.cli.main import main; sys.exit(main())"
    return psutil.Popen([sys.executable, "-c", code, "run", source, "-o", output, *options], stderr=subprocess.PIPE)


def wait_for_a_tile(driver, output):
    log = output.with_name(output.name + ".unfinished") / "progress/tiles.jsonl"
    while not log.exists() or b'["fit"' not in log.read_bytes():
        assert driver.poll() is None, driver.stderr.read()
        time.sleep(0.005)


def same_results(output, expected):
    """All but run.json, which spells the settings as they were given."""
    return series.contents(output) | {"run.json": ""} == expected | {"run.json": ""}


@pytest.mark.lowest
def test_a_killed_worker_is_replaced_and_no_port_is_opened(undisturbed, tmp_path):
    source, expected = undisturbed
    with start(source, tmp_path / "a.zarr") as driver:
        wait_for_a_tile(driver, tmp_path / "a.zarr")
        workers = driver.children()
        sockets = [socket for process in (driver, *workers) for socket in process.net_connections()]
        max(workers, key=lambda worker: worker.memory_info().rss).kill()
        messages = driver.communicate()[1].decode()
    assert not sockets
    assert driver.returncode == 0, messages
    assert "Traceback" not in messages
    assert same_results(tmp_path / "a.zarr", expected)


def test_a_killed_driver_leaves_no_worker_and_its_command_resumes(undisturbed, tmp_path):
    source, expected = undisturbed
    with start(source, tmp_path / "a.zarr") as driver:
        wait_for_a_tile(driver, tmp_path / "a.zarr")
        workers = driver.children()
        driver.kill()
    assert not (tmp_path / "a.zarr").exists()
    with start(source, tmp_path / "a.zarr") as driver:
        messages = driver.communicate()[1].decode()
    assert driver.returncode == 0, messages
    assert "Surveying" not in messages
    assert same_results(tmp_path / "a.zarr", expected)
    assert all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in workers)


def test_a_script_needs_no_main_guard(undisturbed, tmp_path):
    (tmp_path / "script.py").write_text(
        "import stokesbtd as sb\nprint('started')\n"
        f"sb.run_series({str(undisturbed[0])!r}, sb.instruments.qlipp(0.2, 5), 'a.zarr', times=0, segment=False,"
        " method='pinv', report=False)"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "started\n", "")
