# Two racks of two training nodes, and one node whose GPUs can be partitioned.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: racks
spec:
  levels:
    - nodeLabel: example.com/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: sandboxed
handler: kata
overhead:
  podFixed: {cpu: 250m, memory: 1Gi}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: a1
      labels:
        kubernetes.io/hostname: a1
        example.com/rack: a
        # Nothing refers to these, so the node cache leaves them out.
        <<: &noise
          node-role.kubernetes.io/worker: ""
          cloud.google.com/gke-nodepool: gpus
          cloud.google.com/gke-boot-disk: pd-ssd
          cloud.google.com/gke-os-distribution: cos
    status: &training
      allocatable: {cpu: "32", memory: 256Gi, hugepages-2Mi: 8Gi, nvidia.com/gpu: "4", pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: a2
      labels: {kubernetes.io/hostname: a2, example.com/rack: a, <<: *noise}
    status: *training
  - apiVersion: v1
    kind: Node
    metadata:
      name: b1
      labels: {kubernetes.io/hostname: b1, example.com/rack: b, <<: *noise}
    status: *training
  - apiVersion: v1
    kind: Node
    metadata:
      name: b2
      labels: {kubernetes.io/hostname: b2, example.com/rack: b, <<: *noise}
    status: *training
  - apiVersion: v1
    kind: Node
    metadata:
      name: lab
      labels: {kubernetes.io/hostname: lab, example.com/rack: c, <<: *noise}
    status:
      allocatable: {cpu: "16", memory: 128Gi, pods: "110"}
---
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
