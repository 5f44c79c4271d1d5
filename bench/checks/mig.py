"""Synthetic MIG requests for A100-40GB GPUs. A request starts on arrival or never."""

from __future__ import annotations

import heapq
import math
import random
from typing import NamedTuple

from .tables import Row, Violation, paired


class Profile(NamedTuple):
    slices: int
    units: int
    starts: tuple[int, ...]

    def mask(self, start: int) -> int:
        return ((1 << self.units) - 1) << start


PROFILES = {
    "1g.5gb": Profile(1, 1, (0, 1, 2, 3, 4, 5, 6)),
    "1g.10gb": Profile(1, 2, (0, 2, 4, 6)),
    "2g.10gb": Profile(2, 2, (0, 2, 4)),
    "3g.20gb": Profile(3, 4, (0, 4)),
    "4g.20gb": Profile(4, 4, (0,)),
    "7g.40gb": Profile(7, 8, (0,)),
}
# How often each profile is asked for. The mix named "shifting" takes these in turn.
MIXES = {"uniform": [1, 1, 1, 1, 1, 1], "small": [8, 4, 4, 2, 1, 1], "large": [2, 1, 2, 5, 5, 3]}
GPUS = 16
LOAD = 0.9
REQUESTS = 20_000
PHASE_REQUESTS = 2000
MEAN_DURATION_S = 3600
SIGMA = 1.0


def trace(mix: str, seed: int) -> list[Row]:
    """Poisson arrivals with log-normal durations, which ask for LOAD of the memory units."""
    rng = random.Random(seed)
    phases = list(MIXES.values()) if mix == "shifting" else [MIXES[mix]]
    units = [profile.units for profile in PROFILES.values()]
    now, rows = 0.0, []
    for index in range(REQUESTS):
        weights = phases[index // PHASE_REQUESTS % len(phases)]
        mean_units = sum(w * u for w, u in zip(weights, units, strict=True)) / sum(weights)
        now += rng.expovariate(LOAD * GPUS * 8 / (mean_units * MEAN_DURATION_S))
        duration = rng.lognormvariate(math.log(MEAN_DURATION_S) - SIGMA**2 / 2, SIGMA)
        rows.append(
            {
                "name": f"r{index}",
                "arrival_s": str(int(now)),
                "duration_s": str(max(1, int(duration))),
                "profile": rng.choices(list(PROFILES), weights)[0],
            }
        )
    return rows


def check(requests: list[Row], placements: list[Row]) -> float:
    """Return the percentage of work served, which is compute slices times seconds.

    Raise a Violation if instances overlap, or a request that fitted was refused.
    """
    used = [0] * GPUS
    running: list[tuple[int, int, int]] = []
    offered = served = 0
    for request, place in paired(requests, placements):
        name, profile = request["name"], PROFILES[request["profile"]]
        now, duration = int(request["arrival_s"]), int(request["duration_s"])
        while running and running[0][0] <= now:
            _, gpu, mask = heapq.heappop(running)
            used[gpu] &= ~mask
        offered += profile.slices * duration
        if not place["gpu"]:
            if any(not bits & profile.mask(start) for bits in used for start in profile.starts):
                raise Violation(f"{name} was refused although it fitted")
            continue
        gpu, start = int(place["gpu"]), int(place["start"])
        if not 0 <= gpu < GPUS or start not in profile.starts or used[gpu] & profile.mask(start):
            raise Violation(f"{name} cannot start at {start} on GPU {gpu}")
        used[gpu] |= profile.mask(start)
        heapq.heappush(running, (now + duration, gpu, profile.mask(start)))
        served += profile.slices * duration
    return 100 * served / offered
