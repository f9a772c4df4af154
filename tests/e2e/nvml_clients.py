"""Has NVIDIA's bindings, gpustat, nvitop and Prometheus read the GPUs of a Node in a real cluster.

Usage: python3 -m tests.e2e.nvml_clients QUOTUM LIBRARY

The Python that runs it needs those tools in its own folder.
"""

from __future__ import annotations

import ctypes
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.harness.cluster import Cluster, running_cluster
from tests.harness.objects import Object
from tests.harness.quotum import Quotum
from tests.harness.waiting import wait_for

QUOTUM, LIBRARY = sys.argv[1:3]
TOOLS, MIB, PATIENCE_SECONDS = Path(sys.executable).parent, 1 << 20, 2
# It has no type annotations.
nvml: Any = importlib.import_module("pynvml")
failures: list[str] = []

# What GPU 1 of nvml_every_field.yaml answers: the name after nvmlDeviceGet, arguments and result.
ANSWERS: list[tuple[str, tuple[object, ...], object]] = [
    ("Name", (), 'Q "1"'),
    ("Index", (), 1),
    ("MinorNumber", (), 1),
    ("Architecture", (), nvml.NVML_DEVICE_ARCH_ADA),
    ("Brand", (), nvml.NVML_BRAND_NVIDIA),
    ("CudaComputeCapability", (), [8, 9]),
    ("NumGpuCores", (), 1234),
    ("BoardPartNumber", (), "part-1"),
    ("VbiosVersion", (), "vbios-2"),
    ("GspFirmwareVersion", (), "gsp-3"),
    ("InforomImageVersion", (), "image-4"),
    ("InforomVersion", (nvml.NVML_INFOROM_OEM,), "oem-5"),
    ("InforomVersion", (nvml.NVML_INFOROM_ECC,), "ecc-6"),
    ("InforomVersion", (nvml.NVML_INFOROM_POWER,), "power-7"),
    ("MemoryInfo", (), {"total": 11000 * MIB, "free": 7500 * MIB, "used": 3500 * MIB}),
    ("MemoryInfo", (nvml.nvmlMemory_v2,), {"reserved": 1000 * MIB, "used": 2500 * MIB}),
    ("BAR1MemoryInfo", (), {"bar1Total": 32768 * MIB, "bar1Used": 0}),
    ("MemoryBusWidth", (), 384),
    ("PciInfo", (), {"busId": "00000001:4B:02.0", "busIdLegacy": "0001:4B:02.0"}),
    ("PciInfo", (), {"domain": 1, "bus": 0x4B, "device": 2}),
    ("PciInfo", (), {"pciDeviceId": 0xABCD10DE, "pciSubSystemId": 0x12AB10DF}),
    ("MaxPcieLinkGeneration", (), 5),
    ("MaxPcieLinkWidth", (), 8),
    ("PowerManagementMode", (), 1),
    ("PowerManagementLimit", (), 300_000),
    ("PowerManagementLimitConstraints", (), [100_000, 350_000]),
    ("PowerUsage", (), 123_000),
    ("TemperatureThreshold", (nvml.NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR,), 80),
    ("TemperatureThreshold", (nvml.NVML_TEMPERATURE_THRESHOLD_GPU_MAX,), 85),
    ("TemperatureThreshold", (nvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN,), 90),
    ("TemperatureThreshold", (nvml.NVML_TEMPERATURE_THRESHOLD_SHUTDOWN,), 95),
    ("TemperatureV", (nvml.NVML_TEMPERATURE_GPU,), 41),
    ("MaxClockInfo", (nvml.NVML_CLOCK_GRAPHICS,), 2001),
    ("MaxClockInfo", (nvml.NVML_CLOCK_VIDEO,), 2004),
    ("ClockInfo", (nvml.NVML_CLOCK_SM,), 1002),
    ("ClockInfo", (nvml.NVML_CLOCK_MEM,), 1003),
    ("SupportedMemoryClocks", (), [2003, 400]),
    ("SupportedGraphicsClocks", (2003,), [2001, 300]),
    ("UtilizationRates", (), {"gpu": 70, "memory": 25}),
    ("PerformanceState", (), 2),
    ("PersistenceMode", (), 0),
    ("ComputeMode", (), nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS),
    ("EccMode", (), [1, 1]),
    ("AccountingMode", (), 1),
    ("MigMode", (), [0, 0]),
    ("MaxMigDeviceCount", (), 4),
    ("NumaNodeId", (), 1),
    ("MemoryAffinity", (1, nvml.NVML_AFFINITY_SCOPE_NODE), [0b010]),
    ("MemoryAffinity", (1, nvml.NVML_AFFINITY_SCOPE_SOCKET), [0b110]),
    ("CpuAffinity", (2,), [0xFFFF << 48, 0xFFFFFFFF]),
    ("NvLinkState", (5,), 1),
    ("NvLinkVersion", (5,), nvml.NVML_NVLINK_VERSION_4_0),
    ("NvLinkRemoteDeviceType", (5,), nvml.NVML_NVLINK_DEVICE_TYPE_SWITCH),
    ("C2cModeInfoV", (), {"isC2cEnabled": 1}),
    ("ComputeRunningProcesses", (), []),
]
FIELDS = {
    "MEMORY_TEMP": 43,
    "ECC_CURRENT": 1,
    "NVLINK_LINK_COUNT": 6,
    "NVSWITCH_CONNECTED_LINK_COUNT": 6,
    "NVLINK_SPEED_MBPS_COMMON": 26562,
    "NVLINK_GET_SPEED": 26562,
    "NVLINK_GET_VERSION": nvml.NVML_NVLINK_VERSION_4_0,
    "POWER_INSTANT": 123_000,
    "POWER_MIN_LIMIT": 100_000,
    "POWER_MAX_LIMIT": 350_000,
    "POWER_CURRENT_LIMIT": 300_000,
}
METRICS = {"GPU_UTIL": 70, "FB_USED": 2500, "POWER_USAGE": 123, "SM_CLOCK": 1002, "GPU_TEMP": 87}


def expect(what: str, found: Any, expected: object) -> None:
    if isinstance(expected, dict):
        found = {field: getattr(found, field) for field in expected}
    elif isinstance(expected, list):
        found = list(found)
    found = found.decode() if isinstance(found, bytes) else found
    if found != expected:
        failures.append(f"{what}: {found!r}, and not {expected!r}")


def check_symbols(library: ctypes.CDLL) -> None:
    names = re.findall(r'_nvmlGetFunctionPointer\("(\w+)"', inspect.getsource(nvml))
    expect("the bindings name functions", len(names) > 300, True)
    expect("missing symbols", [name for name in names if not hasattr(library, name)], [])


def check_fields(node: Object) -> None:
    gpus = [nvml.nvmlDeviceGetHandleByIndex(index) for index in range(nvml.nvmlDeviceGetCount())]
    gpu = gpus[1]
    for name, arguments, answer in ANSWERS:
        found = getattr(nvml, f"nvmlDeviceGet{name}")(gpu, *arguments)
        expect(f"{name}{arguments}", found, answer)
    ids = [getattr(nvml, f"NVML_FI_DEV_{name}") for name in FIELDS]
    for name, field in zip(FIELDS, nvml.nvmlDeviceGetFieldValues(gpu, ids), strict=True):
        found = [field.nvmlReturn, field.valueType, field.value.uiVal]
        expect(name, found, [0, nvml.NVML_VALUE_TYPE_UNSIGNED_INT, FIELDS[name]])

    system = ["DriverVersion", "NVMLVersion", "CudaDriverVersion_v2"]
    versions = [getattr(nvml, f"nvmlSystemGet{name}")() for name in system]
    expect("versions", versions, ["580.1.2", "13.580.1.2", 13020])
    levels = [f"NVML_TOPOLOGY_{it}" for it in ("SYSTEM", "INTERNAL", "HOSTBRIDGE", "SYSTEM")]
    found = [nvml.nvmlDeviceGetTopologyCommonAncestor(gpu, other) for other in gpus]
    expect("topology", found, [getattr(nvml, level) for level in levels])
    switches = {nvml.nvmlDeviceGetNvLinkRemotePciInfo(gpu, link).busId for link in range(6)}
    expect("switches", len(switches), 3)

    pci = nvml.nvmlPciInfoExt_v1_t(version=nvml.nvmlPciInfoExt_v1)
    nvml.nvmlDeviceGetPciInfoExt(gpu, ctypes.byref(pci))
    expect("PciInfoExt", pci, {"bus": 0x4B, "baseClass": 3, "busId": "00000001:4B:02.0"})
    for version, suffix in (("", ""), ("_v2", "V"), ("_v3", "V")):
        fabric = getattr(nvml, f"c_nvmlGpuFabricInfo{version}_t")()
        getattr(nvml, f"nvmlDeviceGetGpuFabricInfo{suffix}")(gpu, ctypes.byref(fabric))
        clique = f"{uuid.UUID(bytes=bytes(fabric.clusterUuid))}.{fabric.cliqueId}"
        expected = [node["metadata"]["labels"]["nvidia.com/gpu.clique"], 3]
        expect(f"GpuFabricInfo{version}", [clique, fabric.state], expected)


def add_policy(cluster: Cluster, name: str, gpu: int, runtime: Object) -> None:
    target = {"group": "mokka.nvidia.com", "kind": "SGPUInventory", "name": "lab"}
    policy = {
        "apiVersion": "mokka.nvidia.com/v1alpha1",
        "kind": "SGPURuntimePolicy",
        "metadata": {"name": name},
        "spec": {"targetRef": {**target, "gpuIndexes": [gpu]}, "runtime": runtime},
    }
    cluster.api.create(policy)


def check_tools(celsius: list[int]) -> None:
    """Each is run once, and has to show these temperatures and no others."""

    def run(command: list[str]) -> str:
        return subprocess.check_output([TOOLS / command[0], *command[1:]], text=True)

    with ThreadPoolExecutor() as threads:
        gpustat, nvitop = threads.map(run, [["gpustat", "--no-color"], ["nvitop", "--once"]])
    for tool, pattern, screen in (("gpustat", r"(\d+)°C", gpustat), ("nvitop", r"(\d+)C ", nvitop)):
        shown = [int(figure) for figure in re.findall(pattern, screen)]
        expect(f"{tool}\n{screen}", [shown, screen.count('Q "1"')], [celsius, len(celsius)])


def check_new_temperature(cluster: Cluster) -> None:
    gpu, started = nvml.nvmlDeviceGetHandleByIndex(1), time.monotonic()
    add_policy(cluster, "hot", 1, {"telemetry": {"temperature": {"gpuCelsius": 87}}})
    wait_for("87 °C", lambda: nvml.nvmlDeviceGetTemperatureV(gpu, 0) == 87, PATIENCE_SECONDS)
    in_nvml = time.monotonic() - started
    check_tools([41, 87, 41, 41])
    in_tools = time.monotonic() - started
    print(f"A new temperature is in NVML after {in_nvml:.2f} s, on screen after {in_tools:.2f} s")


def check_failure(cluster: Cluster) -> None:
    gpu, events = nvml.nvmlDeviceGetHandleByIndex(3), nvml.nvmlEventSetCreate()
    nvml.nvmlDeviceRegisterEvents(gpu, nvml.nvmlEventTypeXidCriticalError, events)
    add_policy(cluster, "broken", 3, {"deviceState": "Failed"})
    event = nvml.nvmlEventSetWait_v2(events, 30_000)
    expect("the event", event, {"eventType": nvml.nvmlEventTypeXidCriticalError, "eventData": 79})
    check_tools([41, 87, 41])


def start_prometheus(cluster: Cluster, target: str) -> str:
    address, file = f"127.0.0.1:{cluster.free_port()}", cluster.folder / "prometheus.json"
    job = {"job_name": "gpus", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}
    file.write_text(json.dumps({"scrape_configs": [job]}))
    flags = [f"--config.file={file}", f"--storage.tsdb.path={cluster.folder / 'prometheus'}"]
    cluster.spawn("prometheus", TOOLS / "prometheus", f"--web.listen-address={address}", *flags)
    return address


def check_metrics(prometheus: str, node: str) -> None:
    def query(expression: str) -> list[float]:
        url = f"http://{prometheus}/api/v1/query?{urlencode({'query': expression})}"
        with build_opener(ProxyHandler({})).open(url) as answer:
            return [float(it["value"][1]) for it in json.load(answer)["data"]["result"]]

    wait_for("the failure to be scraped", lambda: query('DCGM_FI_DEV_XID_ERRORS{gpu="3"} == 79'))
    gpu = nvml.nvmlDeviceGetHandleByIndex(1)
    labels = {
        "gpu": "1",
        "UUID": nvml.nvmlDeviceGetUUID(gpu),
        "pci_bus_id": nvml.nvmlDeviceGetPciInfo(gpu).busId,
        "device": "nvidia1",
        "modelName": nvml.nvmlDeviceGetName(gpu),
        "Hostname": node,
    }
    selector = ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())
    for name, value in METRICS.items():
        expect(name, query(f"DCGM_FI_DEV_{name}{{{selector}}}"), [value])
    expect("GPUs that answer", query("count(DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION)"), [3])


def start_fleet(cluster: Cluster) -> Object:
    """Gives the second of its two Nodes."""
    controller = Quotum(cluster, QUOTUM)
    controller.install_crds()
    controller.start()
    cluster.kubectl("apply", "-f", Path(__file__).with_name("nvml_every_field.yaml"))
    wait_for("the Nodes", lambda: len(cluster.api.items("v1", "Node")) == 2)
    return cluster.api.items("v1", "Node")[1]


def main() -> int:
    with running_cluster() as cluster:
        folder, address = cluster.folder / "driver", f"127.0.0.1:{cluster.free_port()}"
        prometheus, node = start_prometheus(cluster, address), start_fleet(cluster)
        name = node["metadata"]["name"]
        flags = [f"--folder={folder}", f"--library={LIBRARY}", f"--metrics-address={address}"]
        cluster.spawn("agent", QUOTUM, "agent", f"--node={name}", *flags)
        wait_for("the state file", (folder / "gpus.json").exists)
        os.environ.update(LD_LIBRARY_PATH=str(folder), QUOTUM_DRIVER_FOLDER=str(folder))
        # This process read LD_LIBRARY_PATH at its start, but finds a loaded library by its name.
        check_symbols(ctypes.CDLL(str(folder / "libnvidia-ml.so.1")))
        nvml.nvmlInit()
        check_fields(node)
        check_new_temperature(cluster)
        check_failure(cluster)
        check_metrics(prometheus, name)
    print("\n".join(failures) or "nvidia-ml-py, gpustat, nvitop and Prometheus show the GPUs")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
