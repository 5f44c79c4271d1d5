#!/usr/bin/env bash
# all.sh [NAME...]: reruns every figure of docs/benchmarks.md, or those named, one after another.
# BERTH_DLIO may name a virtual environment with DLIO, which is otherwise left out.
# Each one's output is kept in target/bench. Exits with 1 if any missed a target or could not run.
set -euo pipefail
cd "$(dirname "$0")/.."

NAMES=(launch interposer schedule planner kubernetes slurm fabric predict refit storage dashboard usage metrics soak scaling)

measure() {
    case $1 in
    interposer) cargo bench --locked -p berth-limit ;;
    planner) cargo bench --locked -p berth-core ;;
    refit) cargo test --locked --release -p berth-predict --test collective --test training -- --ignored --nocapture --test-threads 1 ;;
    storage) bench/storage.py ${BERTH_DLIO:+--dlio "$BERTH_DLIO"} ;;
    soak) cargo build --locked --release -p fake-nvml --example machine && bench/soak.py ;;
    *) "bench/$1.py" ;;
    esac
}

for name; do
    if [[ " ${NAMES[*]} " != *" $name "* ]]; then
        echo "there is no benchmark '$name'; choose from: ${NAMES[*]}" >&2
        exit 2
    fi
done
cargo build --locked --release --bin berth
mkdir -p target/bench
unmet=()
for name in "${@:-${NAMES[@]}}"; do
    echo "== $name"
    measure "$name" 2>&1 | tee "target/bench/$name.txt" || unmet+=("$name")
done
if [ ${#unmet[@]} != 0 ]; then
    echo "missed a target or could not run: ${unmet[*]}; see target/bench" >&2
    exit 1
fi
