# One server. While it is down, calls are refused; docs/redis.md covers replicas.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis, namespace: toolgw}
spec:
  serviceName: redis
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7-alpine
          # What Redis forgets can run twice: it syncs every write, and evicts nothing.
          args: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction,
            --maxmemory, 1gb, --requirepass, "$(REDISCLI_AUTH)"]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: toolgw, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [sh, -c, "redis-cli ping | grep -q PONG"]
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata: {name: redis, namespace: toolgw}
spec:
  clusterIP: None
  selector: {app: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
