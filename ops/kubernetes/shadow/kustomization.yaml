# Berth in shadow mode, with read-only rights.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - berth.yaml
  - reader.yaml
images:
  - {name: berth, newName: berth, newTag: latest}
