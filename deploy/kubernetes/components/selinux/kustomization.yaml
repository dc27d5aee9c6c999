# For nodes that enforce SELinux, whose usual type for containers may not load BPF programs or read
# other containers' processes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: jitsymd}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/securityContext/seLinuxOptions, value: {type: spc_t}}
  - target: {kind: Deployment, labelSelector: jitsym/sidecar}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: jitsymd}
      - {op: add, path: /spec/template/spec/initContainers/0/securityContext/seLinuxOptions, value: {type: spc_t}}
