import functools
import multiprocessing
import os
import pickle
import sys
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import sim
from sim.engines.processes import WorkerDiedError
from sim.tools.tuning import parcels, workers
from sim.tools.tuning.workers import Task, Workers
from tests.sim.tools.tuning.kernels import squares, squares_args

COUNT = 2**15
forking = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def swept(sizes=(32, 64), **options):
    build, groups = lambda size: squares(size), lambda size: COUNT // size
    space = {"size": sizes}
    return sim.tune(build, space, squares_args(COUNT), groups, widths=[8, 16], **options).to_json()


@pytest.fixture(scope="module")
def alone():
    return swept(jobs=1)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(workers, "_LONG_SECONDS", 0)


@forking
def test_processes_and_the_order_of_the_space_change_nothing(alone, eager):
    children = []
    progress = lambda *_: children.extend(multiprocessing.active_children())  # noqa: E731
    assert swept((64, 32, 64), jobs=2, progress=progress) == alone
    assert children and not any(child.is_alive() for child in children)


def test_threads(alone):
    with ThreadPoolExecutor(2) as executor:
        assert swept(executor=executor) == alone


def work(number):
    if number == 2:
        os._exit(1)
    return number


@forking
def test_only_the_task_that_kills_its_worker_fails(eager):
    with Workers(2, None) as pool:
        results = list(pool.run((Task(functools.partial(work, n)) for n in range(6)), 6))
    assert isinstance(results.pop(2), WorkerDiedError) and results == [0, 1, 3, 4, 5]


@forking
def test_ctrl_c_leaves_no_worker(eager):
    children = []

    def interrupt(*_):
        children.extend(multiprocessing.active_children())
        if children:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        swept(jobs=2, progress=interrupt)
    assert not any(child.is_alive() for child in children)


def send_half_a_result(started):
    os.write(_PIPE[0], (1000).to_bytes(4, "big") + b"half")
    os.write(started, b"!")
    time.sleep(60)


_PIPE = []


@forking
def test_a_worker_is_stopped_in_the_middle_of_a_result(monkeypatch):
    class Pool(ProcessPoolExecutor):
        def __init__(self, *args):
            super().__init__(*args)
            _PIPE[:] = [self._result_queue._writer.fileno()]

    monkeypatch.setattr(workers.futures, "ProcessPoolExecutor", Pool)
    reader, writer = os.pipe()
    pool = Workers(2, None)
    pool._submit(Task(functools.partial(send_half_a_result, writer)))
    with open(reader, "rb", 0) as started, open(writer, "wb"):
        started.read(1)
    results = pool._pool._result_queue
    while results._reader.poll():
        time.sleep(0.001)
    stop = threading.Thread(target=pool.__exit__, daemon=True)
    stop.start()
    stop.join(20)
    is_stuck = stop.is_alive()
    results._writer.close()
    assert not is_stuck


def total(parcel):
    return parcel.unpack()["x"].sum()


def test_a_large_argument_does_not_go_with_each_task(monkeypatch):
    class TwoWorkers:
        def __init__(self):
            self.memories, self.sent = [{}, {}], []

        def submit(self, call):
            monkeypatch.setattr(parcels, "_known", self.memories[len(self.sent) % 2])
            self.sent.append(len(message := pickle.dumps(call)))
            (future := Future()).set_result(pickle.loads(message)())
            return future

    x, executor = np.arange(10**5), TwoWorkers()
    parcel = parcels.pack({"x": x})
    with Workers(1, executor) as pool:
        assert list(pool.run((Task(total, parcel) for _ in range(99)), 99)) == [x.sum()] * 99
    assert sum(size > x.nbytes for size in executor.sent) < 10


@pytest.mark.slow
def test_a_dask_cluster(alone):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    )
    with cluster, distributed.Client(cluster) as client:
        assert swept(executor=client.get_executor()) == alone
