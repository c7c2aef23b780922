# One node in each rack for five minutes: 8 GPUs stay free, but finetune needs them in one rack.
apiVersion: batch/v1
kind: Job
metadata:
  name: burn-in
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {app: burn-in}
      annotations: {berth.sim/run-for: 5m}
    spec:
      restartPolicy: Never
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: example.com/rack, labelSelector: {matchLabels: {app: burn-in}}}
      containers:
        - name: burn-in
          image: example.com/burn-in
          resources:
            limits: {cpu: "4", nvidia.com/gpu: "4"}
---
# Both vGPU halves of one GPU.
apiVersion: batch/v1
kind: Job
metadata:
  name: notebooks
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations: {berth.sim/run-for: 15m}
    spec:
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: vgpu}]
      containers:
        - name: main
          image: example.com/notebook
          resources:
            requests: {cpu: "1"}
            claims: [{name: gpu}]
---
# Half of the other GPU is free when this arrives, but finetune has put that GPU in MIG mode.
apiVersion: batch/v1
kind: Job
metadata:
  name: chatbot
  annotations: {berth.sim/apply-at: 10m}
spec:
  template:
    metadata:
      annotations: {berth.sim/run-for: 5m}
    spec:
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: vgpu}]
      containers:
        - name: main
          image: example.com/chatbot
          resources:
            requests: {cpu: "1"}
            claims: [{name: gpu}]
