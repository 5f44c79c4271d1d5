#!/usr/bin/env python3
"""Measure Berth's packing, MIG placement and queueing in simulation, through independent checkers.

Needs a release build, GNU time, and BERTH_TEST_DATA: a directory with the openb lists in
traces/openb, and traces/swf/KTH-SP2.swf. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from checks import mig, packing, tables
from checks.tables import Row

ROOT = Path(__file__).resolve().parent.parent

# Percent allocated at 130% load: Berth's target, and the published means of FGD and best fit.
OPENB = {
    "default": (96.3, 95.39, 93.08),
    "cpu050": (96.3, 95.21, 93.79),
    "cpu100": (96.3, 95.35, 93.44),
    "cpu250": (95.7, 93.41, 91.45),
    "gpushare40": (94.9, 94.15, 91.69),
    "gpushare80": (90.5, 89.30, 87.01),
    "gpushare100": (88.3, 86.90, 85.01),
    "gpuspec10": (96.2, 94.95, 93.30),
    "gpuspec25": (96.0, 94.74, 93.23),
    "gpuspec33": (95.8, 94.55, 93.09),
    "multigpu20": (96.5, 95.65, 93.93),
    "multigpu40": (97.1, 96.99, 95.23),
    "multigpu50": (97.4, 97.18, 95.74),
}
OPENB_SEEDS = range(42, 52)
MIG_TARGETS = {"uniform": 84.6, "small": 86.9, "large": 84.6, "shifting": 85.0}
MIG_SEEDS = range(1, 4)
SCALE = 16


class Finding(NamedTuple):
    name: str
    figures: str
    target: str
    is_met: bool


class Run(NamedTuple):
    placements: list[Row]
    cpu_s: float
    peak_mib: float


@dataclass(frozen=True)
class Bench:
    berth: str
    traces: Path
    scratch: Path
    lists: list[str]

    def nodes(self) -> list[Row]:
        return tables.read(self.traces / "openb/openb_node_list_gpu_node.csv")

    def pods(self, name: str) -> list[Row]:
        return tables.read(self.traces / f"openb/openb_pod_list_{name}.csv")

    def file(self, name: str, rows: list[Row]) -> Path:
        return tables.write(self.scratch / f"{name}.csv", rows)

    def place(self, *arguments: str | Path) -> Run:
        # A child of this process would count Python's own memory in its peak.
        usage, placements = self.scratch / "usage", self.scratch / "placements.csv"
        timed: list[str | Path] = ["time", "-f", "%U %S %M", "-o", usage, self.berth]
        call(*timed, "sim", *arguments, "--placements", placements)
        user_s, system_s, peak_kib = map(float, usage.read_text().split())
        return Run(tables.read(placements), user_s + system_s, peak_kib / 1024)

    def pack(self, nodes: list[Row], pods: list[Row], policy: str = "berth") -> Run:
        nodes_file, pods_file = self.file("nodes", nodes), self.file("pods", pods)
        return self.place("pack", "--nodes", nodes_file, "--pods", pods_file, "--policy", policy)

    def mean_score(self, name: str, policy: str) -> packing.Score:
        nodes, listed = self.nodes(), self.pods(name)
        scores = [
            packing.check(nodes, pods, self.pack(nodes, pods, policy).placements)
            for pods in (packing.inflate(listed, nodes, seed) for seed in OPENB_SEEDS)
        ]
        return packing.Score._make(map(fmean, zip(*scores, strict=True)))


def call(*command: str | Path) -> str:
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr.strip() or f"{command[0]} failed")
    return done.stdout


def describe(score: packing.Score) -> str:
    return (
        f"{score.allocated:.2f}% ({score.allocated_at_full_load:.2f}% at full load,"
        f" first refusal at {score.load_at_first_refusal:.1f}%)"
    )


def measure_packing(bench: Bench) -> Iterator[Finding]:
    nodes = bench.nodes()
    for name in bench.lists:
        score, goal = bench.mean_score(name, "berth"), OPENB[name][0]
        yield Finding(name, describe(score), f"at least {goal}%", score.allocated >= goal)
    pods = packing.inflate(bench.pods(bench.lists[0]), nodes, OPENB_SEEDS[0])
    whole, cuts = bench.pack(nodes, pods).placements, (10, 1000, len(pods) * 3 // 4)
    changed = sum(bench.pack(nodes, pods[:cut]).placements != whole[:cut] for cut in cuts)
    yield Finding("cut short", f"{changed} of {len(cuts)} cuts changed a place", "0", changed == 0)


def measure_baselines(bench: Bench) -> Iterator[Finding]:
    for name in bench.lists:
        for policy, published in zip(("fgd", "best-fit"), OPENB[name][1:], strict=True):
            score = bench.mean_score(name, policy)
            is_near = abs(score.allocated - published) <= 0.25
            yield Finding(f"{name} {policy}", describe(score), f"{published} ± 0.25", is_near)


def measure_mig(bench: Bench) -> Iterator[Finding]:
    def served(trace: list[Row], policy: str) -> float:
        gpus, path = f"a100-40gb:{mig.GPUS}", bench.file("trace", trace)
        run = bench.place("mig", path, "--virtual", gpus, "--policy", policy)
        return mig.check(trace, run.placements)

    for mix, goal in MIG_TARGETS.items():
        traces = [mig.trace(mix, seed) for seed in MIG_SEEDS]
        means = {
            policy: fmean(served(trace, policy) for trace in traces)
            for policy in ("berth", "best-fit", "first-fit", "worst-fit")
        }
        figures = ", ".join(f"{policy} {mean:.1f}%" for policy, mean in means.items())
        yield Finding(mix, figures, f"at least {goal}%", round(means["berth"], 1) >= goal)


def measure_queueing(bench: Bench) -> Iterator[Finding]:
    trace = bench.traces / "swf/KTH-SP2.swf"
    for policy in ("easy", "responsive"):
        run = json.loads(call(bench.berth, "sim", "replay", trace, "--policy", policy, "--json"))
        if run["never_ran"]:
            raise tables.Violation(f"{len(run['never_ran'])} jobs never ran under {policy}")
        slowdown, longest = run["mean_bounded_slowdown"], run["max_flow_s"]
        figures = (
            f"{run['jobs']} jobs: slowdown {slowdown:.2f},"
            f" mean flow {run['mean_flow_s']:.0f} s, longest {longest:.0f} s"
        )
        if policy == "easy":
            yield Finding(policy, figures, "92.58 ± 0.3", abs(slowdown - 92.58) <= 0.3)
        else:
            is_met = slowdown <= 43 and longest <= 541_044
            yield Finding(policy, figures, "at most 43, and 541044 s", is_met)


def measure_speed(bench: Bench) -> Iterator[Finding]:
    nodes, listed = bench.nodes(), bench.pods("default")
    many = [{**node, "sn": f"{node['sn']}-{copy}"} for copy in range(SCALE) for node in nodes]
    pods, more = (packing.inflate(listed, cluster, OPENB_SEEDS[0]) for cluster in (nodes, many))
    rounds = [(bench.pack(nodes, pods), bench.pack(many, more)) for _ in range(3)]
    small_s, large_s = (median(run.cpu_s for run in runs) for runs in zip(*rounds, strict=True))
    large = rounds[0][1]
    rate = sum(bool(place["node"]) for place in large.placements) / large_s
    ratio, allocated = large_s / small_s, packing.check(many, more, large.placements).allocated
    yield Finding("one run", f"{small_s:.2f} s of CPU", "at most 1 s", small_s <= 1)
    yield Finding(f"x{SCALE} rate", f"{rate:.0f} placements/s", "at least 20000", rate >= 20_000)
    yield Finding(f"x{SCALE} time", f"{large_s:.2f} s, {ratio:.1f}x", "at most 24x", ratio <= 24)
    yield Finding(
        f"x{SCALE} memory", f"{large.peak_mib:.0f} MiB", "under 500", large.peak_mib < 500
    )
    yield Finding(f"x{SCALE} allocated", f"{allocated:.2f}%", "at least 96%", allocated >= 96)


PARTS = {
    "packing": measure_packing,
    "baselines": measure_baselines,
    "mig": measure_mig,
    "queueing": measure_queueing,
    "speed": measure_speed,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=[*PARTS, "all"], default="all")
    parser.add_argument("--berth", default=str(ROOT / "target/release/berth"))
    parser.add_argument("--list", action="append", choices=OPENB, help="only this pod list")
    args = parser.parse_args()
    data = os.environ.get("BERTH_TEST_DATA", "")
    if not data and args.part != "mig":
        parser.error("set BERTH_TEST_DATA to the directory that holds traces/")

    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.berth, Path(data, "traces"), Path(scratch), args.list or list(OPENB))
        for part in PARTS if args.part == "all" else [args.part]:
            print(f"== {part}")
            for name, figures, target, is_met in PARTS[part](bench):
                verdict = "met" if is_met else "MISSED"
                print(f"{name:<22}{figures}; target {target}: {verdict}", flush=True)
                missed += not is_met
    return 1 if missed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, tables.Violation) as error:
        sys.exit(f"error: {error}")
