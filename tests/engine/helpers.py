import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager


def get_engine(bank):
    return bank.owner.transport.engine


def restart_server(bank):
    bank.close()
    bank.open()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


@contextmanager
def pause_writer(bank):
    """Yield a function that returns the number of queued jobs."""
    engine, paused, resume = get_engine(bank), threading.Event(), threading.Event()
    engine.run_between_commits(lambda: (paused.set(), resume.wait()))
    paused.wait()
    try:
        yield lambda: engine._jobs._pending_count
    finally:
        resume.set()


def write_records(path, count, **last_record):
    """Write `count` records of 1 kB, which take one statement per 256."""
    records = {f"c{index}": {"notes": "n" * 1000} for index in range(count)}
    path.write_text(json.dumps({"customer": records | last_record}))
    return path


def run_until_killed(target, call_number, code, *arguments):
    """Run `code` in a process that receives SIGKILL on call `call_number` of `target`."""
    program = f"""
import itertools, os, pkgutil, sys
owner_name, _, name = {target!r}.rpartition(".")
owner = pkgutil.resolve_name(owner_name)
original, calls = getattr(owner, name), itertools.count(1)
def kill_or_call(*args, **kwargs):
    if next(calls) == {call_number}:
        os.kill(os.getpid(), 9)
    return original(*args, **kwargs)
setattr(owner, name, kill_or_call)
{code}
"""
    command = [sys.executable, "-c", program, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == -9, process.stderr
