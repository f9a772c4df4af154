# A profile that sets every field that NVML shows, each to a value of its own, for nvml_clients.py.
apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPURackProfile
metadata: {name: every-field}
spec:
  rack: {nodesPerRack: 2}
  node:
    gpus:
      count: 4
      model:
        productName: 'Q "1"'
        architecture: Ada Lovelace
        computeCapability: {major: 8, minor: 9}
        cores: {cuda: 1234}
        board: {partNumber: part-1}
        firmware:
          vbiosVersion: vbios-2
          gspVersion: gsp-3
          infoROM: {imageVersion: image-4, oemObjectVersion: oem-5, eccObjectVersion: ecc-6, powerObjectVersion: power-7}
      memory: {capacity: 11000Mi, reserved: 1000Mi, bar1Capacity: 32Gi, busWidthBits: 384}
      pci:
        {vendorID: 10de, deviceID: abcd, subsystemVendorID: 10df, subsystemDeviceID: 12ab, maxLink: {generation: 5, width: 8}}
      power: {managementSupported: true, limitsMilliWatts: {minimum: 100000, default: 300000, maximum: 350000}}
      thermal: {targetCelsius: 80, maxOperatingCelsius: 85, slowdownThresholdCelsius: 90, shutdownThresholdCelsius: 95}
      clocks:
        maximumMHz: {graphics: 2001, sm: 2002, memory: 2003, video: 2004}
        supported: [{memoryMHz: 400, graphicsMHz: [300]}, {memoryMHz: 2003, graphicsMHz: [300, 2001]}]
      capabilities: {mig: {supported: true, maxGPUInstances: 4}}
    host: {cpu: {cores: 96}}
    topology:
      gpuSlots:
        - {index: 0, pciAddress: "0000:0a:00.0", rootComplex: "pci0000:00", numaNode: 0, hostProcessorIndex: 0}
        - {index: 1, pciAddress: "0001:4b:02.0", rootComplex: "pci0001:40", numaNode: 1, hostProcessorIndex: 1}
        - {index: 2, pciAddress: "0001:4c:00.0", rootComplex: "pci0001:40", numaNode: 1, hostProcessorIndex: 1}
        - {index: 3, pciAddress: "0001:8a:00.0", rootComplex: "pci0001:80", numaNode: 2, hostProcessorIndex: 1}
      gpuFabric:
        type: NVLink
        generation: 4
        linksPerGPU: 6
        bandwidthPerLinkMBps: 26562
        c2cSupported: true
        domain: {scope: Node, gpuCount: 4}
        switches: {visiblePerNode: 3}
  software: {driverVersion: 580.1.2, nvmlVersion: 13.580.1.2, cudaVersion: "13.2"}
  defaults:
    runtime:
      modes: {persistence: Disabled, compute: Exclusive, mig: Disabled, ecc: Enabled, accounting: Enabled}
      telemetry:
        performanceState: P2
        utilization:
          mode: Fixed
          pattern: {gpuPercent: {minimum: 60, maximum: 80}, memoryPercent: {minimum: 20, maximum: 30}}
        power: {mode: Fixed, drawMilliWatts: 123000}
        temperature: {mode: Fixed, gpuCelsius: 41, memoryCelsius: 43}
        clocks: {graphicsMHz: 1001, smMHz: 1002, memoryMHz: 1003, videoMHz: 1004}
---
apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPUInventory
metadata: {name: lab, annotations: {quotum.dev/virtual-nodes: "true"}}
spec: {rackGroups: [{id: a, count: 1, profileRef: {name: every-field}}]}
