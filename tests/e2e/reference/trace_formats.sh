#!/usr/bin/env bash
# Replays every public job log as it is, each with one command, and counts its jobs.
# Usage: trace_formats.sh QUOTUM REFERENCE
set -euo pipefail
quotum=$1 traces=$2/traces
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# Usage: replay EXPECTED-JOBS ARGUMENT...
replay() {
    local expected=$1 finished
    shift
    finished=$("$quotum" simulate "$@" -o yaml 2>"$work/warnings" | awk '/^finished:/ { print $2 }') || cat "$work/warnings"
    echo "$finished of $expected jobs of ${1##*/} finish"
    [[ $finished == "$expected" ]]
}

replay 10879 --trace="$traces"/philly-vc/trace{1,2,3,4}.csv \
    --column 'queue=={file}' --column submit=submit_time:ms --column duration=duration:ms --column gpus=num_gpu
for list in default:7255 gpuspec33:7255 gpushare100:6943; do
    replay "${list#*:}" --trace="$traces/alibaba-gpu-2023/openb_pod_list_${list%:*}.csv" \
        --column queue=qos --column submit=creation_time --column duration=deletion_time-scheduled_time --column 'gpus=num_gpu*gpu_milli:milli'
done
replay 7255 --trace="$traces/alibaba-gpu-2023/openb_pod_list_gpuspec33.csv" \
    --column queue=qos --column submit=creation_time --column duration=deletion_time-scheduled_time --column 'gpus=num_gpu*gpu_milli:milli' \
    --column gpu_model=gpu_spec --column priority=qos --column cpu=cpu_milli:milli --column memory=memory_mib:Mi --column start=scheduled_time
replay 1867 --trace="$traces/helios-venus/helios_venus_2vc_sept.csv" \
    --column queue=tenant --column submit=submit_time:us --column duration=duration_s --column gpus=num_chips
replay 22606 --trace="$traces/thetagpu/data_thetagpu.csv.gz" \
    --column queue=project --column submit=submit_time:unix --column duration=run_time --column gpus=gpu_num
# 5,593 of these 22,606 jobs ran beyond their limit, and time out.
replay 17013 --trace="$traces/thetagpu/data_thetagpu.csv.gz" \
    --column queue=project --column submit=submit_time --column duration=run_time --column gpus=gpu_num \
    --column wait=wait_time --column time_limit=wall_time
tar -xzf "$traces/microsoft-itp/raw-traces.tar.gz" -C "$work"
mapfile -t clusters < <(find "$work" -name 'cluster*.csv' | sort)
replay 69351 "${clusters[@]/#/--trace=}" --column 'queue=={file}' --column submit=submission_time --column gpus=num_gpu
# So do 320 of these 3,145.
replay 2825 --trace="$traces/swf-hpc2n/hpc2n.swf"
replay 2 --trace="$traces/sacct-sample/test-data2.csv"
