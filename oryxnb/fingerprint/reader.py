"""Digests, samples and copies files. Run as a program, it does so for the process that started it.

Closing any descriptor of a file drops every POSIX lock that a process holds on that file, SQLite's and
DuckDB's among them. So the user's files are opened only here, in a process that holds no lock.
"""

import os
import sys

from xxhash import xxh3_128


def digest_of(path: str | bytes) -> str:
    hasher = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        buffer = memoryview(bytearray(min(os.fstat(file.fileno()).st_size + 1, 1 << 20)))
        while count := file.readinto(buffer):
            hasher.update(buffer[:count])
    return hasher.hexdigest()


def _copy(source: bytes, target: bytes) -> str:
    import shutil

    try:
        shutil.copyfile(source, target)
    except OSError as error:
        return str(error.errno or "")
    return "0"


def _answer(request: bytes) -> str:
    verb, path = request[:1], bytes.fromhex(request[1:].decode())
    if verb == b"c":
        return _copy(*path.split(b"\0"))
    try:
        if verb == b"d":
            return digest_of(path)
        with open(path, "rb") as file:
            return file.read(1 << 16).hex()
    except OSError:
        return ""


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        os.write(1, " ".join(map(_answer, line.split())).encode() + b"\n")
