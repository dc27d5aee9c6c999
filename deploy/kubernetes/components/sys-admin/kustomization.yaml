# For nodes with Linux before 6.10, and for Debian's and Ubuntu's kernels, whose perf events need
# CAP_SYS_ADMIN.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: DaemonSet, name: jitsymd}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/securityContext/capabilities/add/-, value: SYS_ADMIN}
      - {op: remove, path: /spec/template/spec/containers/0/securityContext/allowPrivilegeEscalation}
  - target: {kind: Deployment, labelSelector: jitsym/sidecar}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: jitsymd}
      - {op: add, path: /spec/template/spec/initContainers/0/securityContext/capabilities/add/-, value: SYS_ADMIN}
      - {op: remove, path: /spec/template/spec/initContainers/0/securityContext/allowPrivilegeEscalation}
