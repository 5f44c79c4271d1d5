#!/usr/bin/env python3
"""Measure how fast Berth starts jobs, beside task-spooler and HyperQueue in the same run.

Needs a release build, a C compiler, `tsp` (Debian's task-spooler) and PyPI's hyperqueue.
Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig

ROOT = Path(__file__).resolve().parent.parent
SLOTS = len(os.sched_getaffinity(0))
ROUNDS = 5
IDLE_SECONDS = 5
ARRAY_SIZE = 3000


@dataclass(frozen=True)
class Queue:
    """A job queue driven from the command line."""

    submit: list[str]
    drain: Callable[[], None]


def call(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@contextmanager
def berth_queue(berth: str, scratch: Path) -> Iterator[Queue]:
    os.environ["BERTH_HOME"] = tempfile.mkdtemp(dir=scratch)

    def drain() -> None:
        while unfinished := json.loads(call(berth, "jobs", "--json", "--limit", "1")):
            call(berth, "wait", str(unfinished[0]["id"]))

    call(berth, "run", "--", "true")
    try:
        yield Queue([berth, "submit", "--"], drain)
        jobs = json.loads(call(berth, "jobs", "--all", "--json"))
        if any(job["state"] != "succeeded" for job in jobs):
            sys.exit("a job did not succeed, so the figures mean nothing")
    finally:
        call(berth, "shutdown")


@contextmanager
def tsp_queue(scratch: Path) -> Iterator[Queue]:
    os.environ["TMPDIR"] = directory = tempfile.mkdtemp(dir=scratch)
    os.environ["TS_SOCKET"] = f"{directory}/socket"
    subprocess.run(["tsp", "-S", str(SLOTS)], check=True)

    def drain() -> None:
        subprocess.run(["tsp", "-w"], check=False)

    try:
        yield Queue(["tsp"], drain)
    finally:
        call("tsp", "-K")


def start_delays_ms(queue: Queue, stamp: Path, count: int) -> list[float]:
    """From spawning the submit command to the job's first instruction, on an idle queue."""
    fifo = stamp.with_name("fifo")
    os.mkfifo(fifo)
    reader = os.open(fifo, os.O_RDWR)
    command = [*queue.submit, str(stamp), str(fifo)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    delays = []
    for _ in range(count):
        spawned = time.monotonic_ns()
        submitter = os.posix_spawnp(command[0], command, os.environ, file_actions=quiet)
        delays.append((int(os.read(reader, 64)) - spawned) / 1e6)
        os.waitpid(submitter, 0)
        time.sleep(0.02)
    os.close(reader)
    fifo.unlink()
    return delays


def loop_rate(queue: Queue, count: int) -> float:
    """Jobs a second for a shell loop that submits `true`, until the last has ended."""
    loop = 'for ((i = 0; i < $0; i++)); do "$@" true >/dev/null || exit; done'
    began = time.monotonic()
    subprocess.run(["bash", "-c", loop, str(count), *queue.submit], check=True)
    queue.drain()
    return count / (time.monotonic() - began)


def array_rate(berth: str) -> float:
    """Tasks a second for one array of `true`, run as many at a time as there are cores."""
    began = time.monotonic()
    array = call(berth, "submit", "--array", f"1-{ARRAY_SIZE}", "--", "true")
    call(berth, "wait", array.strip())
    return ARRAY_SIZE / (time.monotonic() - began)


def hyperqueue_rate(scratch: Path, count: int) -> float:
    """Its package has no command line, so the tasks go in as one job, with no journal."""
    directory = Path(tempfile.mkdtemp(dir=scratch))
    os.mkfifo(fifo := directory / "done")
    with silenced(), LocalCluster(str(directory), WorkerConfig(cores=SLOTS)) as cluster:
        client = cluster.client()

        def seconds_for(tasks: int) -> float:
            # Its own wait looks once a second, so a last task reports the end instead.
            job = Job(default_workdir=directory)
            others = [job.program(["true"]) for _ in range(tasks - 1)]
            job.program(["sh", "-c", 'echo > "$0"', str(fifo)], deps=others)
            began = time.monotonic()
            client.submit(job)
            fifo.read_text()
            return time.monotonic() - began

        seconds_for(1)
        return count / seconds_for(count)


@contextmanager
def silenced() -> Iterator[None]:
    """HyperQueue's server prints a table when it starts."""
    sys.stdout.flush()
    saved = os.dup(1)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def status_field(path: Path, name: str) -> int:
    lines = path.read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def idle_cost(berth: str) -> tuple[float, int]:
    """Resident MiB and wake-ups of the server and its spawner, while one job sleeps."""
    job = call(berth, "submit", "--", "sleep", str(IDLE_SECONDS + 2)).strip()
    server = (Path(os.environ["BERTH_HOME"]) / "berth.sock").as_posix()
    pid = json.loads(call("curl", "-s", "--unix-socket", server, "http://berth/v1/server"))["pid"]
    children = Path(f"/proc/{pid}/task").glob("*/children")
    pids = [pid, *(int(child) for path in children for child in path.read_text().split())]
    time.sleep(1)

    def wake_ups() -> int:
        threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/status"))
        return sum(status_field(path, "voluntary_ctxt_switches") for path in threads)

    before = wake_ups()
    time.sleep(IDLE_SECONDS)
    woken = wake_ups() - before
    resident = sum(status_field(Path(f"/proc/{pid}/status"), "VmRSS") for pid in pids)
    call(berth, "wait", job)
    return resident / 1024, woken


def report(name: str, figures: str, target: str, is_met: bool) -> bool:
    print(f"{name:<14}{figures}\n{'':<14}target: {target}: {'met' if is_met else 'MISSED'}")
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--berth", default=str(ROOT / "target/release/berth"))
    parser.add_argument("--jobs", type=int, default=600, help="for each round (default 600)")
    args = parser.parse_args()
    os.environ["HQ_PYLOG"] = os.environ["RUST_LOG"] = "error"

    # Beside the checkout, since /tmp may be in memory, where an fsync costs nothing.
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as name:
        scratch = Path(name)
        stamp = scratch / "stamp"
        call("cc", "-O2", "-o", str(stamp), str(ROOT / "bench/stamp.c"))
        delays: dict[str, list[float]] = {"berth": [], "tsp": []}
        rates: dict[str, list[float]] = {"berth": [], "tsp": [], "array": [], "hq": []}
        with berth_queue(args.berth, scratch) as berth:
            for _ in range(ROUNDS):
                with tsp_queue(scratch) as tsp:
                    for peer, queue in (("berth", berth), ("tsp", tsp)):
                        delays[peer] += start_delays_ms(queue, stamp, 40)
                        rates[peer].append(loop_rate(queue, args.jobs))
                rates["array"].append(array_rate(args.berth))
                rates["hq"].append(hyperqueue_rate(scratch, ARRAY_SIZE))
            time.sleep(11)  # Lets the thread that listed the jobs retire.
            resident, woken = idle_cost(args.berth)

    delay = {peer: statistics.median(values) for peer, values in delays.items()}
    rate = {peer: statistics.median(values) for peer, values in rates.items()}
    slower, share = delay["berth"] / delay["tsp"], rate["berth"] / rate["tsp"]
    lead = rate["array"] / rate["hq"]
    print(f"{SLOTS} cores, medians of {ROUNDS} alternating rounds")
    verdicts = [
        report(
            "start delay",
            f"Berth {delay['berth']:.2f} ms, task-spooler {delay['tsp']:.2f} ms: {slower:.2f}x",
            "at most 3x",
            slower <= 3,
        ),
        report(
            "submit loop",
            f"Berth {rate['berth']:.0f}/s, task-spooler {rate['tsp']:.0f}/s: {share:.2f}x",
            "at least 0.5x",
            share >= 0.5,
        ),
        report(
            "array",
            f"Berth {rate['array']:.0f}/s, HyperQueue {rate['hq']:.0f}/s: {lead:.2f}x",
            "at least 1x",
            lead >= 1,
        ),
        report(
            "idle server",
            f"{resident:.1f} MiB resident, {woken} wake-ups in {IDLE_SECONDS} s",
            "under 30 MiB, and none",
            resident < 30 and woken == 0,
        ),
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
