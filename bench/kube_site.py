"""The nodes and the waiting pods of the Kubernetes benchmark."""

from __future__ import annotations

import json
import ssl
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]

NAMESPACE = "bench"
DRIVER = "gpu.berth.dev"
GPUS_PER_NODE = 8
PATIENCE_SECONDS = 60
CONNECTIONS = 16
DRA = "/apis/resource.k8s.io/v1"
OPTED_IN = {"berth.dev/enabled": "true"}
# Each one's slices, its units of memory, and where it may start.
MIG_PROFILES = [
    (1, 1, range(7)),
    (1, 2, range(0, 8, 2)),
    (2, 2, range(0, 6, 2)),
    (3, 4, range(0, 8, 4)),
    (4, 4, range(1)),
    (7, 8, range(1)),
]
# What Berth's webhook would write for `berth.dev/gpu: 1`.
CLAIM_ENTRY = {"name": "berth-unit-1024mib", "resourceClaimTemplateName": "one-gpu"}
WHOLE = {"driver": DRIVER, "parameters": {"kind": "whole"}}
CLAIM = {
    "requests": [{"name": "r0", "exactly": {"deviceClassName": DRIVER}}],
    "config": [{"requests": ["r0"], "opaque": WHOLE}],
}


class Api:
    """The API server that KUBECONFIG names, with a connection for each thread."""

    def __init__(self) -> None:
        view = ["kubectl", "config", "view", "--raw", "--output=json"]
        config = json.loads(subprocess.run(view, check=True, capture_output=True).stdout)
        cluster = config["clusters"][0]["cluster"]
        self.address = cluster["server"].removeprefix("https://")
        self.tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self.token = config["users"][0]["user"]["token"]
        self.local = threading.local()

    def connect(self) -> HTTPSConnection:
        return HTTPSConnection(self.address, context=self.tls, timeout=PATIENCE_SECONDS)

    def send(
        self, over: HTTPSConnection, method: str, path: str, body: Json | None, is_brief: bool
    ) -> HTTPResponse:
        brief = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1" if is_brief else ""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": f"application/json{brief}",
        }
        # As compact as the webhook's: a claim whose parameters have spaces cannot be patched.
        text = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        over.request(method, path, text, headers)
        response = over.getresponse()
        if response.status >= 300:
            sys.exit(f"{method} {path}: {response.read().decode()}")
        return response

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        if not hasattr(self.local, "connection"):
            self.local.connection = self.connect()
        return json.load(self.send(self.local.connection, method, path, body, body is not None))

    def create(self, path: str, objects: list[Json]) -> None:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(lambda body: self.call("POST", path, body), objects))

    def watch(self, path: str, fields: str = "", event: str = "ADDED") -> Iterator[bytes]:
        """Events of one type. It is open on return, and parses as little as it can."""

        def since(version: str) -> HTTPResponse:
            query = f"{path}?watch=true&resourceVersion={version}&fieldSelector={quote(fields)}"
            return self.send(self.connect(), "GET", query, None, is_brief=True)

        def follow(lines: HTTPResponse) -> Iterator[bytes]:
            wanted = f'{{"type":"{event}"'.encode()
            while True:
                line = b"{}"
                for line in lines:
                    if line.startswith(wanted):
                        yield line
                # The server drops a watcher that falls behind.
                last = json.loads(line)
                if last.get("type", "ERROR") == "ERROR":
                    sys.exit(f"the watch of {path} ended early: {last}")
                lines = since(last["object"]["metadata"]["resourceVersion"])

        return follow(since("0"))


def node(name: str) -> Json:
    room = {"cpu": str(8 * GPUS_PER_NODE), "memory": "1Ti", "pods": "110"}
    ready = {"type": "Ready", "status": "True"}
    return {
        "metadata": {"name": name, "labels": {**OPTED_IN, "kubernetes.io/hostname": name}},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    }


def gpus(name: str) -> Json:
    """A ResourceSlice like an agent's: H100s joined by NVLink, which may be partitioned."""
    cards = [
        {
            "uuid": f"GPU-{name}-{index}",
            "product": "NVIDIA H100 80GB HBM3",
            "totalMib": 81559,
            "numaNode": index // 4,
            "links": ["NV18"] * index,
            "migMode": "off",
            "maySwitchMig": True,
            "geometry": 0,
        }
        for index in range(GPUS_PER_NODE)
    ]
    profiles = [
        {
            "id": number,
            "name": f"{slices}g.{10 * units}gb",
            "slices": slices,
            "mib": 10_000 * units,
            "maxCount": len(starts),
            "slots": [[start, units] for start in starts],
            "compute": [[slices, [[0, slices]]]],
        }
        for number, (slices, units, starts) in enumerate(MIG_PROFILES)
    ]
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"uuid": {"string": card["uuid"]}, "model": {"string": "h100-80gb"}},
            "capacity": {"memory": {"value": "81559Mi"}},
        }
        for index, card in enumerate(cards)
    ]
    inventory = json.dumps({"isVirtual": True, "cards": cards, "geometries": [profiles]})
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return {
        "metadata": {"name": name, "annotations": {"berth.dev/inventory": inventory}},
        "spec": {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices},
    }


def pod(name: str, scheduler: str, has_gpu: bool) -> Json:
    resources: Json = {"requests": {"cpu": "8", "memory": "16Gi"}}
    spec = {
        "schedulerName": scheduler,
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "never-run", "resources": resources}],
    }
    if has_gpu:
        resources["claims"] = [{"name": CLAIM_ENTRY["name"]}]
        # kube-scheduler would look for this resource on the nodes, so its pods have only the claim.
        if scheduler == "berth":
            resources["limits"] = {"berth.dev/gpu": "1"}
    claims = [CLAIM_ENTRY] if has_gpu else []
    return {"metadata": {"name": name}, "spec": {**spec, "resourceClaims": claims}}


def populate(api: Api, nodes: int, pods: int, scheduler: str, has_gpus: bool) -> None:
    """Returns once every pod could be bound."""
    api.create("/api/v1/namespaces", [{"metadata": {"name": NAMESPACE, "labels": OPTED_IN}}])
    names = [f"node-{number:05}" for number in range(nodes)]
    api.create("/api/v1/nodes", [node(name) for name in names])
    api.create(f"{DRA}/resourceslices", [gpus(name) for name in names])

    own = {"selectors": [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]}
    api.create(f"{DRA}/deviceclasses", [{"metadata": {"name": DRIVER}, "spec": own}])
    template = {"metadata": {"name": "one-gpu"}, "spec": {"spec": {"devices": CLAIM}}}
    api.create(f"{DRA}/namespaces/{NAMESPACE}/resourceclaimtemplates", [template])
    next(api.watch(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"))

    # Kubernetes makes each pod's claim, and then names it in the pod's status.
    path = f"/api/v1/namespaces/{NAMESPACE}/pods"
    with ThreadPoolExecutor(1) as pool:
        changes = zip(range(pods * has_gpus), api.watch(path, event="MODIFIED"), strict=False)
        claimed = pool.submit(list, changes)
        api.create(path, [pod(f"pod-{number}", scheduler, has_gpus) for number in range(pods)])
        claimed.result()
