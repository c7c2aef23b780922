# Each of the two GPUs on node lab can be halved by MIG or by vGPU, but not by both at once.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.example.com
spec:
  selectors:
    - cel: {expression: device.driver == "gpu.example.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: lab-counters
spec:
  driver: gpu.example.com
  nodeName: lab
  pool: {name: lab, generation: 1, resourceSliceCount: 2}
  sharedCounters:
    - {name: gpu-0, counters: {memory: {value: 80Gi}}}
    - {name: gpu-1, counters: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: lab-partitions
spec:
  driver: gpu.example.com
  nodeName: lab
  pool: {name: lab, generation: 1, resourceSliceCount: 2}
  devices:
    - &gpu-0-mig
      name: gpu-0-mig-0
      attributes: {type: {string: mig}}
      consumesCounters:
        - {counterSet: gpu-0, counters: {memory: {value: 40Gi}}, compatibilityGroups: [mig]}
    - {<<: *gpu-0-mig, name: gpu-0-mig-1}
    - &gpu-0-vgpu
      name: gpu-0-vgpu-0
      attributes: {type: {string: vgpu}}
      consumesCounters:
        - {counterSet: gpu-0, counters: {memory: {value: 40Gi}}, compatibilityGroups: [vgpu]}
    - {<<: *gpu-0-vgpu, name: gpu-0-vgpu-1}
    - &gpu-1-mig
      name: gpu-1-mig-0
      attributes: {type: {string: mig}}
      consumesCounters:
        - {counterSet: gpu-1, counters: {memory: {value: 40Gi}}, compatibilityGroups: [mig]}
    - {<<: *gpu-1-mig, name: gpu-1-mig-1}
    - &gpu-1-vgpu
      name: gpu-1-vgpu-0
      attributes: {type: {string: vgpu}}
      consumesCounters:
        - {counterSet: gpu-1, counters: {memory: {value: 40Gi}}, compatibilityGroups: [vgpu]}
    - {<<: *gpu-1-vgpu, name: gpu-1-vgpu-1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: mig
spec:
  spec:
    devices:
      requests:
        - name: half
          exactly:
            deviceClassName: gpu.example.com
            selectors:
              - cel: {expression: 'device.attributes["gpu.example.com"].type == "mig"'}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: vgpu
spec:
  spec:
    devices:
      requests:
        - name: half
          exactly:
            deviceClassName: gpu.example.com
            selectors:
              - cel: {expression: 'device.attributes["gpu.example.com"].type == "vgpu"'}
