apiVersion: apps/v1
kind: Deployment
metadata:
  name: application
  labels: {jitsym/sidecar: "true"} # by which the overlays find it
spec:
  template:
    spec:
      shareProcessNamespace: true
      # It starts before the application and stops after it (Kubernetes 1.30 or later).
      initContainers:
        - name: jitsymd
          image: jitsym
          restartPolicy: Always
          args: [--ring-size=4M, --total-memory=128M, --journal-size=64M, --code-size=64M]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The default profile forbids reading processes under another profile.
            appArmorProfile: {type: Unconfined}
            capabilities:
              drop: [ALL]
              # Debian, Ubuntu and Linux before 6.10 also need the sys-admin overlay.
              add: [BPF, PERFMON, SYS_PTRACE, CHECKPOINT_RESTORE, CHOWN, FOWNER, DAC_OVERRIDE, LEASE]
          startupProbe:
            exec: {command: [jitsym, status]}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            exec: {command: [jitsym, status]}
            timeoutSeconds: 5
          livenessProbe:
            exec: {command: [jitsym, status]}
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: jitsymd, mountPath: /tmp, subPath: tmp}
            - {name: jitsymd, mountPath: /var/tmp, subPath: scratch}
            - {name: jitsymd, mountPath: /run/jitsymd, subPath: run}
            - {name: jitsymd, mountPath: /var/lib/jitsymd, subPath: state}
      volumes:
        - {name: jitsymd, emptyDir: {}}
