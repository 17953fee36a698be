import threading

from oryxnb.workers.processes import take_worker


def test_a_worker_that_is_killed_before_it_has_read_its_task_leaves_no_thread():
    before = set(threading.enumerate())
    worker, _ = take_worker({"A_NEW_WORKER": "1"}, len, bytes(5_000_000))
    while not any(each.name == "QueueFeederThread" for each in set(threading.enumerate()) - before):
        pass
    worker.kill()
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()
