# Two racks of two training nodes, and one node whose GPUs can be partitioned (see gpus.yaml).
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
