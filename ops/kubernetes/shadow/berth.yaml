apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: berth-system
---
apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: berth-system
spec:
  selector: {app.kubernetes.io/name: berth}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
# One replica: the log is SQLite on its volume. The cluster's default scheduler places this pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: berth
  namespace: berth-system
spec:
  replicas: 1
  serviceName: berth
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth}
    spec:
      serviceAccountName: berth
      enableServiceLinks: false  # They would set BERTH_PORT and the like.
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # Else every restart makes the token readable by the group.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth
          image: berth
          imagePullPolicy: IfNotPresent
          command: [berth]
          args: [up, --shadow, --in-cluster, --data=/data/berth, "--listen=0.0.0.0:8080"]
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
