"""Timing and the table's rows, shared by the benchmark scripts."""

import os
import time

BRIEF = bool(os.environ.get("ORYXNB_BENCH_BRIEF"))  # only what docs/performance.md shows


def best_of(work, repeat=3):
    """The shortest of several runs, in seconds, and the last answer."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def spell(seconds):
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def report(work, seconds, peer=None, peer_seconds=None, times=None, within=None):
    """Print one row: against a peer (`times` faster is the target), or against a limit in seconds."""
    if peer:
        ratio = peer_seconds / seconds
        against = f"{peer} {spell(peer_seconds)} | {ratio:.2f}x"
        target, met = (f"{times}x", ratio >= times) if times else ("", True)
    else:
        against = " | "
        target, met = (spell(within), seconds <= within) if within else ("", True)
    print(f"| {work} | {spell(seconds)} | {against} | {target}{'' if met else ' **missed**'} |", flush=True)


def note(work, figure, target="", met=True):
    """Print a row whose figure is not a time, such as memory or a share."""
    print(f"| {work} | {figure} | | | {target}{'' if met else ' **missed**'} |", flush=True)
