import pytest
from distributed import Client
from series_samples import QLIPP

import stokesbtd as sb


@pytest.fixture(scope="package")
def client():
    """A cluster of threads, which starts at once. The tests of faults use processes."""
    options = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with Client(
        processes=False, protocol="tcp", n_workers=1, threads_per_worker=1, set_as_default=False, **options
    ) as client:
        yield client


@pytest.fixture(scope="package")
def run(client):
    def run(source, output, instrument=QLIPP, **options):
        defaults = {"scheduler": client, "dark": 100, "method": "cone", "report": False, "tile": 128}
        return sb.run_series(source, instrument, output, **defaults | options)

    return run
