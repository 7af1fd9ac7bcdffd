# Containers of a pod share a network, so no policy can keep this agent from the tool.
# What stops it is that only the gateway's container gets the tool's credential.
apiVersion: batch/v1
kind: Job
metadata: {name: agent}
spec:
  # One pod at a time can have the store open.
  podReplacementPolicy: Failed
  template:
    metadata:
      labels: {app: agent}
    spec:
      restartPolicy: OnFailure
      # The agent's own time to stop, plus the longest upstream timeout.
      terminationGracePeriodSeconds: 100
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # With restartPolicy it is a sidecar: ready before the agent starts, and stopped after it.
        - name: toolgw
          image: toolgw:local
          restartPolicy: Always
          env:
            - {name: TOOLGW_CONFIG, value: /etc/toolgw/toolgw.yaml}
            - {name: TOOLGW_LISTEN, value: ""}    # the image's would open it to other pods
          envFrom:
            - secretRef: {name: toolgw-sidecar}
          # An HTTP probe cannot reach loopback.
          startupProbe:
            exec:
              # A gateway whose store has lost data is not ready, and must stay up for its operator.
              command: [toolgw, health, --alive]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 30
          readinessProbe:
            exec:
              command: [toolgw, health]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}   # enough for the default bounds; see docs/overload.md
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/toolgw, readOnly: true}
            - {name: store, mountPath: /data}
            - {name: uploads, mountPath: /tmp}
      containers:
        - name: agent
          image: toolgw-example:local
          env:
            - {name: MCP_URL, value: "http://127.0.0.1:8080/shop"}
            - name: MCP_TOKEN
              valueFrom:
                secretKeyRef: {name: toolgw-sidecar, key: AGENT_KEY}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            runAsUser: 1000
            runAsGroup: 1000
      volumes:
        - {name: uploads, emptyDir: {}}
        - name: config
          configMap: {name: toolgw-sidecar}
        # On an emptyDir, a new pod would remember no action and its retries would run again.
        - name: store
          persistentVolumeClaim: {claimName: toolgw-sidecar}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: toolgw-sidecar}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
