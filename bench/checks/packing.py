"""The packing experiment of Weng et al. (USENIX ATC 2023). GPUs are counted in thousandths."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from .tables import Row, Violation, paired

WHOLE_GPU = 1000
MASK_64 = (1 << 64) - 1


class SplitMix64:
    """Gives the same numbers on every Python version."""

    def __init__(self, seed: int) -> None:
        self.state = seed

    def below(self, bound: int) -> int:
        value = self.state = (self.state + 0x9E3779B97F4A7C15) & MASK_64
        value = ((value ^ (value >> 30)) * 0xBF58476D1CE4E5B9) & MASK_64
        value = ((value ^ (value >> 27)) * 0x94D049BB133111EB) & MASK_64
        return (value ^ (value >> 31)) % bound


def demand(pod: Row) -> int:
    return int(pod["num_gpu"]) * int(pod["gpu_milli"])


def capacity(nodes: list[Row]) -> int:
    return WHOLE_GPU * sum(int(node["gpu"]) for node in nodes)


def inflate(pods: list[Row], nodes: list[Row], seed: int, load: float = 1.3) -> list[Row]:
    """Shuffle the pods, then drop some or append copies until they ask for `load` of the GPUs."""
    rng, target = SplitMix64(seed), round(load * capacity(nodes))
    originals = sorted(pods, key=lambda pod: pod["name"])
    arrivals = list(originals)
    for last in range(len(arrivals) - 1, 0, -1):
        other = rng.below(last + 1)
        arrivals[last], arrivals[other] = arrivals[other], arrivals[last]

    total = sum(map(demand, pods))
    if total >= target:
        while total > target:
            total -= demand(arrivals.pop(rng.below(len(arrivals))))
        return arrivals
    while True:
        pod = originals[rng.below(len(originals))]
        total += demand(pod)
        if total > target:
            return arrivals
        arrivals.append({**pod, "name": f"{pod['name']}-copy-{len(arrivals) - len(originals)}"})


class Pod(NamedTuple):
    cpus: int
    memory: int
    gpus: int
    share: int
    models: str


@dataclass
class Node:
    """What is still free."""

    cpus: int
    memory: int
    shares: list[int]
    model: str

    def fits(self, pod: Pod) -> bool:
        return (
            pod.cpus <= self.cpus
            and pod.memory <= self.memory
            and (not pod.models or self.model in pod.models.split("|"))
            and sum(free >= pod.share for free in self.shares) >= pod.gpus
        )

    def take(self, pod: Pod, gpus: list[int]) -> bool:
        """Return whether these cards could take the pod."""
        roomy = {gpu for gpu, free in enumerate(self.shares) if free >= pod.share}
        if not (self.fits(pod) and len(gpus) == pod.gpus == len(roomy.intersection(gpus))):
            return False
        self.cpus -= pod.cpus
        self.memory -= pod.memory
        for gpu in gpus:
            self.shares[gpu] -= pod.share
        return True


class Score(NamedTuple):
    """In percent of the cluster's GPUs."""

    allocated: float
    allocated_at_full_load: float
    load_at_first_refusal: float


def check(nodes: list[Row], pods: list[Row], placements: list[Row]) -> Score:
    """Raise a Violation if anything is overbooked, or a pod that fitted was refused."""
    free = {
        row["sn"]: Node(
            int(row["cpu_milli"]),
            int(row["memory_mib"]),
            [WHOLE_GPU] * int(row["gpu"]),
            row["model"],
        )
        for row in nodes
    }
    total, arrived, allocated = capacity(nodes), 0, 0
    at_full_load = first_refusal = None
    # Pods never leave, so one that fitted nowhere never will.
    hopeless: set[Pod] = set()
    for row, place in paired(pods, placements):
        amounts = (int(row[key]) for key in ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli"))
        pod = Pod._make([*amounts, row.get("gpu_spec", "")])
        arrived += demand(row)
        if place["node"]:
            gpus = [int(gpu) for gpu in place["gpus"].split("|") if gpu]
            if place["node"] not in free or not free[place["node"]].take(pod, gpus):
                raise Violation(f"{row['name']} does not fit on {place['node']}, GPUs {gpus}")
            allocated += demand(row)
        elif pod not in hopeless:
            if any(node.fits(pod) for node in free.values()):
                raise Violation(f"{row['name']} was refused although it fitted")
            hopeless.add(pod)
            first_refusal = first_refusal or arrived
        if at_full_load is None and arrived >= total:
            at_full_load = allocated
    figures = allocated, at_full_load or allocated, first_refusal or arrived
    return Score._make(100 * figure / total for figure in figures)
