apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jitsymd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jitsymd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jitsymd}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9469"}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64} # or the image's: arm64
      tolerations:
        - operator: Exists
      containers:
        - name: jitsymd
          image: jitsym
          args: [--metrics=0.0.0.0:9469, --total-memory=512M]
          ports:
            - {name: metrics, containerPort: 9469}
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {cpu: "1", memory: 1Gi}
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
            - {name: maps, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/jitsymd}
            - {name: run, mountPath: /run/jitsymd}
            - {name: scratch, mountPath: /var/tmp}
      volumes:
        # The node's, for a perf that runs there.
        - {name: maps, hostPath: {path: /tmp, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/jitsymd, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run/jitsymd, type: DirectoryOrCreate}}
        - {name: scratch, emptyDir: {}}
