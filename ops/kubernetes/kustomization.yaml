# Berth as a scheduler: the shadow installation, with the right to write and without --shadow.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - shadow
  - writer.yaml
patches:
  - target: {kind: StatefulSet, name: berth}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: --shadow}
      - {op: remove, path: /spec/template/spec/containers/0/args/1}
