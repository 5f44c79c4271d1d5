#!/usr/bin/env python3
"""Measure Berth's scheduler beside kube-scheduler, on a real API server with API-only nodes.

Each scheduler gets a new cluster in which the same pods already wait. Needs a release build and
what testing/lab/kubernetes.sh needs. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from kube_site import GPUS_PER_NODE, NAMESPACE, Api, populate

ROOT = Path(__file__).resolve().parent.parent
LAB = str(ROOT / "testing/lab/kubernetes.sh")
SCHEDULERS = {"kube-scheduler": "default-scheduler", "Berth": "berth"}
WORKLOADS = {"gpu": "one-GPU pods with DRA claims", "cpu": "CPU-only pods"}


@dataclass(frozen=True)
class Figures:
    # Pods a second: from the first binding to the last, and from the scheduler's start.
    rate: float
    rate_from_start: float
    # Until the last binding, start-up included.
    cpu_ms_per_pod: float
    peak_mib: float


@contextmanager
def running(command: list[str], log: Path) -> Iterator[int]:
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as child:
        try:
            yield child.pid
        finally:
            child.kill()


def measure(scheduler: str, workload: str, args: argparse.Namespace) -> Figures:
    """Runs where the API server can be reached."""
    api, has_gpus = Api(), workload == "gpu"
    definitions = ROOT / "packaging/helm/berth/crds"
    subprocess.run(["kubectl", "create", "-f", definitions], check=True, stdout=subprocess.DEVNULL)
    populate(api, args.nodes, args.pods, SCHEDULERS[scheduler], has_gpus)
    config = Path(args.lab) / "state/scheduler.json"
    command = ["kube-scheduler", f"--config={config}", "--secure-port=0"]
    if scheduler == "Berth":
        command = [args.berth, "serve", "--engine=kubernetes"]

    bindings = api.watch(f"/api/v1/namespaces/{NAMESPACE}/pods", "spec.nodeName!=")
    began = time.monotonic()
    with running(command, Path(args.lab) / "state/log/measured.log") as pid:
        times = [time.monotonic() for _ in zip(range(args.pods), bindings, strict=False)]
        stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        status = Path(f"/proc/{pid}/status").read_text().split()
    check(api, args.pods, has_gpus)
    return Figures(
        rate=(args.pods - 1) / (times[-1] - times[0]),
        rate_from_start=args.pods / (times[-1] - began),
        cpu_ms_per_pod=(int(stat[11]) + int(stat[12])) * 1e3 / os.sysconf("SC_CLK_TCK") / args.pods,
        peak_mib=int(status[status.index("VmHWM:") + 1]) / 1024,
    )


def check(api: Api, count: int, has_gpus: bool) -> None:
    """Every pod is bound, no node is overfull, and each claim has a device of its own there."""
    pods = api.call("GET", f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]
    homes = {pod["metadata"]["uid"]: pod["spec"].get("nodeName") for pod in pods}
    if len(homes) != count or not all(homes.values()):
        sys.exit("a pod was not bound, so the figures mean nothing")
    if max(Counter(homes.values()).values()) > GPUS_PER_NODE:
        sys.exit("a node was given more pods than it has CPUs for")
    devices = set()
    for claim in api.call("GET", "/apis/resource.k8s.io/v1/resourceclaims")["items"]:
        (result,) = claim["status"]["allocation"]["devices"]["results"]
        (user,) = claim["status"]["reservedFor"]
        if homes.pop(user["uid"]) != result["pool"]:
            sys.exit(f"the pod {user['name']} is not on its device's node")
        devices.add((result["pool"], result["device"]))
    if len(devices) != (count if has_gpus else 0):
        sys.exit("a device was given twice, or a pod got none")


def on_new_cluster(scheduler: str, workload: str, lab: str) -> Figures:
    controllers = "serviceaccount-controller,resourceclaim-controller"
    settings = {**os.environ, "NO_SCHEDULER": "1", "CONTROLLERS": controllers}
    inner = [sys.executable, __file__, *sys.argv[1:], "--measure", scheduler, workload]
    print(f"{scheduler}, {WORKLOADS[workload]}: ", end="", file=sys.stderr, flush=True)
    subprocess.run([LAB, "up", lab, "0"], env=settings, stdout=sys.stderr, check=True)
    try:
        done = subprocess.run([LAB, "run", lab, *inner], stdout=subprocess.PIPE, check=False)
    finally:
        subprocess.run([LAB, "down", lab], check=True)
    if done.returncode != 0:
        sys.exit(f"{scheduler} was not measured; see {lab}/state/log")
    return Figures(**json.loads(done.stdout))


def report(workload: str, peer: Figures, berth: Figures) -> bool:
    speed, speed_from_start = berth.rate / peer.rate, berth.rate_from_start / peer.rate_from_start
    cpu = berth.cpu_ms_per_pod / peer.cpu_ms_per_pod
    rows = [
        ("pods a second", "rate", "at least 1.3x", speed >= 1.3),
        ("  with start-up", "rate_from_start", "at least 1.3x", speed_from_start >= 1.3),
        ("CPU ms per pod", "cpu_ms_per_pod", "at most 0.2x", cpu <= 0.2),
        ("peak MiB", "peak_mib", "under 150 MiB", berth.peak_mib < 150),
    ]
    print(f"\n{WORKLOADS[workload]:<30}{'kube-scheduler':>14}{'Berth':>10}{'ratio':>8}  target")
    for name, field, target, is_met in rows:
        theirs, ours = getattr(peer, field), getattr(berth, field)
        verdict = f"{target}: {'met' if is_met else 'MISSED'}"
        print(
            f"{name:<30}{theirs:>14.2f}{ours:>10.2f}{ours / theirs:>7.2f}x  {verdict}", flush=True
        )
    return all(is_met for *_, is_met in rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--berth", default=str(ROOT / "target/release/berth"))
    parser.add_argument("--lab", default=str(ROOT / "target/lab"), help="the cluster's directory")
    parser.add_argument("--nodes", type=int, default=500, help="of 8 GPUs (default 500)")
    parser.add_argument("--pods", type=int, default=3000, help="(default 3000)")
    parser.add_argument("--only", choices=WORKLOADS, help="one workload")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not 2 <= args.pods <= args.nodes * GPUS_PER_NODE:
        parser.error(f"--pods must be from 2 to {GPUS_PER_NODE} times --nodes")
    if not os.access(args.berth, os.X_OK):
        parser.error(f"there is no {args.berth}; run cargo build --release")
    if args.measure:
        scheduler, workload = args.measure
        print(json.dumps(asdict(measure(scheduler, workload, args))))
        return 0

    print(f"{args.pods} pods on {args.nodes} nodes, {len(os.sched_getaffinity(0))} cores")
    verdicts = [
        report(workload, *(on_new_cluster(name, workload, args.lab) for name in SCHEDULERS))
        for workload in ([args.only] if args.only else WORKLOADS)
    ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
