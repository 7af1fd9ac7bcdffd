apiVersion: apps/v1
kind: Deployment
metadata: {name: toolgw, namespace: toolgw}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: toolgw}
  template:
    metadata:
      labels: {app: toolgw}
    spec:
      # Above preStop plus the longest upstream timeout, so that writes in flight finish.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: toolgw
          image: toolgw:local
          env:
            - {name: TOOLGW_CONFIG, value: /etc/toolgw/toolgw.yaml}
          envFrom:
            - secretRef: {name: toolgw}
          ports:
            - {name: agents, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 2
            failureThreshold: 30
          # Not /readyz: a restart does not bring Redis back, and turns running writes unknown.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Keeps serving until the Service has stopped sending calls here.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}   # enough for the default bounds; see docs/overload.md
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # With subPath the file would never be updated.
            - {name: config, mountPath: /etc/toolgw, readOnly: true}
            - {name: uploads, mountPath: /tmp}
      volumes:
        - {name: uploads, emptyDir: {}}
        - name: config
          configMap: {name: toolgw}
---
apiVersion: v1
kind: Service
metadata: {name: toolgw, namespace: toolgw}
spec:
  selector: {app: toolgw}
  ports:
    - {name: agents, port: 8080, targetPort: agents}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: toolgw, namespace: toolgw}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: toolgw}
