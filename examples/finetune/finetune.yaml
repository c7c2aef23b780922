# Download a model, train it on 8 GPUs in one rack, and evaluate its checkpoints on half a GPU meanwhile.
# The berth.sim annotations script the simulation. A real cluster ignores them.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: finetune
  annotations: {berth.sim/apply-at: 1m}
spec:
  replicatedJobs:
    - name: download
      template:
        spec:
          template:
            metadata:
              annotations: {berth.sim/run-for: 2m}
            spec:
              restartPolicy: Never
              containers:
                - name: download
                  image: example.com/download
                  resources:
                    requests: {cpu: "2", memory: 4Gi}

    - name: train
      dependsOn: [{name: download, status: Complete}]
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            metadata:
              annotations:
                kueue.x-k8s.io/podset-required-topology: example.com/rack
                berth.sim/ready-after: 30s
                berth.sim/run-for: 20m
            spec:
              restartPolicy: Never
              runtimeClassName: sandboxed
              # CPU peaks while unpack runs beside the sidecar: 12 + 500m, and 250m of overhead.
              # Memory peaks later: 96Gi + 1Gi, and 1Gi of overhead.
              initContainers:
                - name: metrics
                  image: example.com/metrics
                  restartPolicy: Always
                  resources:
                    requests: {cpu: 500m, memory: 1Gi}
                - name: unpack
                  image: example.com/unpack
                  resources:
                    requests: {cpu: "12", memory: 8Gi}
              containers:
                - name: trainer
                  image: example.com/train
                  resources:
                    limits: {cpu: "8", memory: 96Gi, hugepages-2Mi: 2Gi, nvidia.com/gpu: "4"}
                  env:
                    - name: HUGEPAGES_MI
                      valueFrom:
                        resourceFieldRef: {resource: requests.hugepages-2Mi, divisor: 1Mi}
                  volumeMounts: [{name: podinfo, mountPath: /etc/podinfo}]
              volumes:
                - name: podinfo
                  downwardAPI:
                    items:
                      - path: hugepages_gi
                        resourceFieldRef: {containerName: trainer, resource: limits.hugepages-2Mi, divisor: 1Gi}

    - name: evaluate
      dependsOn: [{name: train, status: Ready}]
      template:
        spec:
          template:
            metadata:
              annotations: {berth.sim/run-for: 21m}
            spec:
              restartPolicy: Never
              resourceClaims: [{name: gpu, resourceClaimTemplateName: mig}]
              containers:
                - name: evaluate
                  image: example.com/evaluate
                  resources:
                    requests: {cpu: "2", memory: 16Gi}
                    claims: [{name: gpu}]
