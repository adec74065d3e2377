from functools import partial

import pytest

from dask_cluster import DaskCluster


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    pytest.importorskip("distributed", reason="needs the dask extra")
    with DaskCluster(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.start_worker("--name", "only", "--resources", "GPU=1,fast=inf")
        cluster.start_scheduler()
        yield cluster


@pytest.fixture
def options(request):
    """What makes an engine run every task on the executor that the test is parametrised with."""
    if request.param != "dask":
        return {"executor": request.param}
    address = request.getfixturevalue("shared_cluster").address
    from downwind_dask import DaskExecutor

    return {"executor": "dask", "executors": {"dask": DaskExecutor(address)}}


@pytest.fixture
def start_on(start, options):
    return partial(start, **options)


@pytest.fixture
def run_on(run_dag, options):
    return partial(run_dag, **options)
