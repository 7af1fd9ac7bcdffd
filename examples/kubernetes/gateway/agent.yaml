# The sample agent of examples/agent, in place of yours.
apiVersion: batch/v1
kind: Job
metadata: {name: agent, namespace: agents}
spec:
  template:
    metadata:
      labels: {app: agent}
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: toolgw-example:local
          env:
            - {name: MCP_URL, value: "http://toolgw.toolgw:8080/shop"}
            - name: MCP_TOKEN
              valueFrom:
                secretKeyRef: {name: agent, key: AGENT_KEY}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
