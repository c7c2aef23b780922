# Every write that Berth makes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-writer
rules:
  # Bind and evict.
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  # Add a flavor's tolerations, fence a revoked placement, and say why a pod waits.
  - apiGroups: [""]
    resources: [pods, pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Select the node for a WaitForFirstConsumer volume.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [patch]
  # Allocate devices. Claims are created only for extended resources.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [create, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [update]
  # Suspend and resume Jobs; create and delete those of JobSets.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, patch, delete]
  # Run JobSets. Leave these four rules out, and `create` and `delete` above, if the upstream controller runs them all.
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets/status]
    verbs: [patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets/finalizers]
    verbs: [update]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [delete]
  # Suspend and resume JobSets.
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-writer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-writer}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: berth-system}
