# A third rack for examples/finetune, to try with `berth whatif`.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: d1
      labels: {kubernetes.io/hostname: d1, example.com/rack: d}
    status: &training
      allocatable: {cpu: "32", memory: 256Gi, hugepages-2Mi: 8Gi, nvidia.com/gpu: "4", pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: d2
      labels: {kubernetes.io/hostname: d2, example.com/rack: d}
    status: *training
