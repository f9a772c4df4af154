#!/usr/bin/env bash
# Replays four virtual clusters of the Philly trace under StrictFIFO, and compares the mean waits:
# counting GPUs only, with an independent replay; on nodes of 8 GPUs, with the published figures.
# Usage: philly_waits.sh QUOTUM REFERENCE
set -euo pipefail
quotum=$1 traces=$2/traces/philly-vc
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
kueue="apiVersion: kueue.x-k8s.io/v1beta2"

# Usage: replay NAME MANIFESTS EXPECTED-WAIT TOLERANCE
replay() {
    "$quotum" simulate "$work/queue.yaml" "$work/$2" --trace "$work/jobs.csv" -o yaml |
        awk -v name="$1" -v expected="$3" -v tolerance="$4" '
            /^meanWaitSeconds:/ { wait = $2 }
            END {
                printf "%s: mean wait %.1f s, expected %.1f s\n", name, wait, expected
                exit !(wait > expected * (1 - tolerance) && wait < expected * (1 + tolerance))
            }'
}

echo "{$kueue, kind: ResourceFlavor, metadata: {name: gpu}}" >"$work/pool.yaml"
while read -r file gpus from to by_count on_nodes; do
    cat >"$work/queue.yaml" <<EOF
$kueue
kind: ClusterQueue
metadata: {name: vc}
spec:
  queueingStrategy: StrictFIFO
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: gpu, resources: [{name: nvidia.com/gpu, nominalQuota: $gpus}]}]
EOF
    cat >"$work/nodes.yaml" <<EOF
{$kueue, kind: Topology, metadata: {name: hosts}, spec: {levels: [{nodeLabel: kubernetes.io/hostname}]}}
---
{$kueue, kind: ResourceFlavor, metadata: {name: gpu}, spec: {nodeLabels: {pool: vc}, topologyName: hosts}}
EOF
    for node in $(seq -w $((gpus / 8))); do
        echo "--- {apiVersion: v1, kind: Node, metadata: {name: n$node, labels: {pool: vc}},
          status: {allocatable: {nvidia.com/gpu: 8}}}"
    done >>"$work/nodes.yaml"
    awk -F, -v from="$from" -v to="$to" '
        NR == 1 { for (i = 1; i <= NF; i++) column[$i] = i; print "queue,submit,duration,gpus,pods"; next }
        { submit = $column["submit_time"]; gpus = $column["num_gpu"] }
        submit >= from && submit <= to { print "vc," submit "ms," $column["duration"] "ms," gpus "," int((gpus + 7) / 8) }
    ' "$traces/$file" >"$work/jobs.csv"
    replay "$file" pool.yaml "$by_count" 0.005
    replay "$file on nodes" nodes.yaml "$on_nodes" 0.02
done <<EOF
trace1.csv 256 3710382000 8980722000 1023.7 1412
trace2.csv 512 1447169000 6717509000 84716.8 127270
trace3.csv 128 1049761000 6320101000 21171.6 21171
trace4.csv 256 336938000 5607278000 95208.7 101473
EOF
