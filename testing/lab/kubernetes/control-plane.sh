# shellcheck shell=bash
# etcd, the API server and the rest, in a network namespace with a bridge for the nodes.

make_credentials() {
    local token new_certificate=(openssl req -x509 -newkey rsa:2048 -nodes -days 30)
    token=$(openssl rand -hex 16)
    "${new_certificate[@]}" -subj /CN=lab -keyout "$STATE/ca.key" -out "$STATE/ca.crt" 2>/dev/null
    "${new_certificate[@]}" -subj /CN=apiserver -keyout "$STATE/tls.key" -out "$STATE/tls.crt" \
        -CA "$STATE/ca.crt" -CAkey "$STATE/ca.key" -addext basicConstraints=CA:FALSE \
        -addext extendedKeyUsage=serverAuth,clientAuth \
        -addext "subjectAltName=IP:$NET.1,IP:${SERVICES%.*}.1" 2>/dev/null
    openssl genrsa -out "$STATE/accounts.key" 2048 2>/dev/null
    echo "$token,admin,admin,system:masters" >"$STATE/tokens.csv"
    cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "https://$NET.1:6443", certificate-authority: "$STATE/ca.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
END
}

start_control_plane() {
    local gates=--feature-gates=${GATES:-}
    ip netns add "$ID-cp"
    ip -n "$ID-cp" -batch - <<END
link set lo up
link add br0 type bridge
addr add $NET.1/24 dev br0
link set br0 up
route add $SERVICES dev br0
END
    make_credentials

    # On a private tmpfs, since a slow or full disk stalls or kills etcd.
    mkdir "$STATE/etcd"
    # shellcheck disable=SC2016 # for the inner shell
    spawn etcd cp unshare --mount sh -c 'mount -t tmpfs -o mode=700 tmpfs "$0" && exec "$@"' "$STATE/etcd" \
        etcd --data-dir "$STATE/etcd" --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380

    # PodNodeSelector lets a namespace keep its pods to some nodes. The plugin that is off, and the
    # long grace periods below, let a Node object with no kubelet pass for a healthy node.
    spawn apiserver cp kube-apiserver "$gates" --runtime-config="${RUNTIME_CONFIG:-}" \
        --enable-admission-plugins=PodNodeSelector --disable-admission-plugins=TaintNodesByCondition \
        --etcd-servers=http://127.0.0.1:2379 --service-cluster-ip-range="$SERVICES" \
        --bind-address="$NET.1" --advertise-address="$NET.1" --enable-aggregator-routing \
        --tls-cert-file="$STATE/tls.crt" --tls-private-key-file="$STATE/tls.key" \
        --token-auth-file="$STATE/tokens.csv" --authorization-mode=RBAC --allow-privileged \
        --service-account-issuer=https://kubernetes.default.svc \
        --service-account-key-file="$STATE/accounts.key" --service-account-signing-key-file="$STATE/accounts.key" \
        --kubelet-client-certificate="$STATE/tls.crt" --kubelet-client-key="$STATE/tls.key" \
        --kubelet-preferred-address-types=InternalIP
    await "the API server" beside_api kubectl get --raw /readyz

    spawn controllers cp kube-controller-manager "$gates" --kubeconfig="$KUBECONFIG" \
        --controllers="${CONTROLLERS:-*}" --leader-elect=false --secure-port=0 \
        --node-monitor-grace-period=24h --node-startup-grace-period=24h \
        --service-account-private-key-file="$STATE/accounts.key" --root-ca-file="$STATE/ca.crt" \
        --flex-volume-plugin-dir="$STATE/flex" --kube-api-qps=500 --kube-api-burst=1000
    cat >"$STATE/scheduler.json" <<END
{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
 "leaderElection": {"leaderElect": false},
 "clientConnection": {"kubeconfig": "$KUBECONFIG", "qps": 5000, "burst": 5000}}
END
    [ -n "${NO_SCHEDULER:-}" ] ||
        spawn scheduler cp kube-scheduler "$gates" --config="$STATE/scheduler.json" --secure-port=0
    await "the default service account" beside_api kubectl get serviceaccount default
}

# The nodes route Services through this namespace, so one proxy serves them all. The zeros keep
# it from changing the host's connection tracking.
start_proxy() {
    beside_api sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
    spawn proxy cp kube-proxy --kubeconfig="$KUBECONFIG" --hostname-override=n1 --proxy-mode=nftables \
        --masquerade-all --oom-score-adj=0 --conntrack-max-per-core=0 \
        --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0
    await "kube-proxy" beside_api nft list table ip kube-proxy
}
