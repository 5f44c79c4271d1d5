# shellcheck shell=bash
# A node: containerd and a kubelet, in namespaces and cgroups of their own.

HIERARCHIES=(cpu cpuacct cpuset memory devices freezer blkio pids systemd)

node_address() { echo "$NET.$((10 + $1))"; }

# The id of its PID 1.
node_pid() { # number
    local parent
    read -r parent _ <"$STATE/pid/n$1"
    awk '{print $1}' "/proc/$parent/task/$parent/children"
}

start_node() { # number, how many there are
    mkdir -p "$STATE/n$1"/{lib,log,cni}
    connect_node "$1" "$2"
    make_cgroups "$1"
    configure_node "$1"
    spawn "n$1" "n$1" bash "$SELF" _enter "$DIR" "$1"
}

connect_node() { # number, how many there are
    local network=$ID-n$1 other
    ip netns add "$network"
    ip -n "$ID-cp" -batch - <<END
link add v$1 type veth peer name eth0 netns $network
link set v$1 master br0 up
route add $PODS.$1.0/24 via $(node_address "$1")
END
    ip -n "$network" -batch - <<END
link set lo up
addr add $(node_address "$1")/24 dev eth0
link set eth0 up
route add $SERVICES via $NET.1
END
    for other in $(seq "$2"); do
        [ "$other" = "$1" ] || ip -n "$network" route add "$PODS.$other.0/24" via "$(node_address "$other")"
    done
}

# Below the caller's own in each hierarchy, so that the caller's limits still apply.
make_cgroups() { # number
    local hierarchy own cgroup file
    for hierarchy in "${HIERARCHIES[@]}"; do
        own=$(awk -F: -v it="$hierarchy" '$2 == it || $2 == "name=" it {print $3}' /proc/self/cgroup)
        cgroup=/sys/fs/cgroup/$hierarchy${own%/}/$ID-n$1
        mkdir "$cgroup"
        echo "$cgroup" >>"$STATE/n$1/cgroups"
        [ "$hierarchy" = cpuset ] || continue
        for file in cpuset.cpus cpuset.mems; do cat "$cgroup/../$file" >"$cgroup/$file"; done
    done
}

configure_node() { # number
    local home=$STATE/n$1
    cat >"$home/cni/10.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isGateway": true, "ipMasq": false,
  "ipam": {"type": "host-local", "subnet": "$PODS.$1.0/24",
           "routes": [{"dst": "$PODS.0.0/16"}, {"dst": "$NET.0/24"}, {"dst": "$SERVICES"}]}}]}
END
    cat >"$home/containerd.toml" <<END
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
enable_cdi = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$DIR/env/lib/cni"
conf_dir = "$home/cni"
END
    # Images are never collected, since they could not be pulled again.
    cat >"$home/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {$(sed -E 's/=/: /g; s/,/, /g' <<<"${GATES:-}")}
address: $(node_address "$1")
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $STATE/ca.crt}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: /var/lib/kubelet/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi, nodefs.available: 0%, imagefs.available: 0%}
END
}

enter_node() { # number
    local cgroup
    while read -r cgroup; do echo $$ >"$cgroup/cgroup.procs"; done <"$STATE/n$1/cgroups"
    exec unshare --mount --uts --ipc --cgroup --pid --fork --kill-child --mount-proc \
        bash "$SELF" _init "$DIR" "$1"
}

# Every mount here is private to the node.
mount_node() { # number
    local hierarchy setting stand_in
    mount -t sysfs sysfs /sys
    mount -t tmpfs tmpfs /sys/fs/cgroup
    for hierarchy in "${HIERARCHIES[@]}"; do
        mkdir "/sys/fs/cgroup/$hierarchy"
        mount -t cgroup -o "${hierarchy/systemd/none,name=systemd}" cgroup "/sys/fs/cgroup/$hierarchy"
    done
    mount -t tmpfs tmpfs /run
    mount --bind "$STATE/n$1/lib" /var/lib
    mount --bind "$STATE/n$1/log" /var/log
    mkdir /run/cdi /run/sysctl
    # The kubelet wants these host-wide settings. It sees stand-ins, so the host's stay as they are.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        stand_in=/run/sysctl/$(basename "${setting%=*}")
        echo "${setting#*=}" >"$stand_in"
        mount --bind "$stand_in" "/proc/sys/${setting%=*}"
    done
    mount --make-rshared /
}

# PID 1. It restarts the kubelet as a service manager would, so that tests can kill one.
init_node() { # number
    local image
    hostname "n$1"
    mount_node "$1"
    containerd --config "$STATE/n$1/containerd.toml" >"$STATE/log/n$1-containerd.log" 2>&1 &
    await containerd ctr version
    for image in pause busybox; do ctr -n k8s.io images import "$STATE/images/$image.tar"; done
    while :; do
        kubelet --config "$STATE/n$1/kubelet.yaml" --kubeconfig "$KUBECONFIG" --hostname-override "n$1" \
            --node-ip "$(node_address "$1")" --node-labels lab=kubelets >>"$STATE/log/n$1-kubelet.log" 2>&1 &
        echo $! >/run/kubelet.pid
        wait $! || sleep 1
    done
}
