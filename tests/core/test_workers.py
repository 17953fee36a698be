import threading

from cells import script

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


def test_a_workers_imports_are_no_part_of_a_tasks_time():
    printed = script("""
        import os, time
        @task
        def T():
            started = time.perf_counter()
            import pandas
            importing = time.perf_counter() - started
            time.sleep(0.05)
            return importing, os.getpid()
        importing, pid = Workflow(T).run(workers=2).load()
        print(pid != os.getpid(), 0.05 <= Workflow(T).status().seconds[0] < 0.05 + importing / 2)
    """)
    assert printed == "True True"
