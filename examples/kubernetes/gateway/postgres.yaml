# One server. While it is down, calls go on and their records wait in Redis; see docs/history.md.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres, namespace: toolgw}
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 70
        runAsGroup: 70
        fsGroup: 70
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17-alpine
          env:
            - {name: POSTGRES_USER, value: toolgw}
            # PostgreSQL must own its folder, and the volume's root is not its own.
            - {name: PGDATA, value: /var/lib/postgresql/data/toolgw}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: toolgw, key: POSTGRES_PASSWORD}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, -h, 127.0.0.1, -U, toolgw]
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata: {name: postgres, namespace: toolgw}
spec:
  clusterIP: None
  selector: {app: postgres}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
