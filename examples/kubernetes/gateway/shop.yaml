# The sample tool of examples/agent, in place of yours.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: toolgw}
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shop
          image: toolgw-example:local
          command: [node, shop.ts]
          env:
            - {name: SHOP_HOST, value: 0.0.0.0}
            - name: SHOP_TOKEN
              valueFrom:
                secretKeyRef: {name: toolgw, key: SHOP_TOKEN}
          ports:
            - {name: mcp, containerPort: 9000}
          readinessProbe:
            tcpSocket: {port: mcp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: shop, namespace: toolgw}
spec:
  selector: {app: shop}
  ports:
    - {name: mcp, port: 9000, targetPort: mcp}
