"""Where tasks run besides the scheduler's own thread: threads, worker processes, or any executor."""
