"""The command line, with the scheduler and the worker processes that it starts."""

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
    while not log.exists():
        assert driver.poll() is None, driver.stderr.read()
        time.sleep(0.005)


def same_results(output, expected):
    """All but run.json, which spells the settings as they were given."""
    return series.contents(output) | {"run.json": ""} == expected | {"run.json": ""}


def test_a_killed_worker_is_replaced_and_all_listen_on_loopback(undisturbed, tmp_path):
    source, expected = undisturbed
    with start(source, tmp_path / "a.zarr") as driver:
        wait_for_a_tile(driver, tmp_path / "a.zarr")
        workers = driver.children()
        sockets = [socket for process in (driver, *workers) for socket in process.net_connections()]
        workers[0].kill()
        messages = driver.communicate()[1].decode()
    assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert driver.returncode == 0, messages
    assert "distributed" not in messages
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
