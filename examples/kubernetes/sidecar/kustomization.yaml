# The gateway in the agent's pod. See docs/kubernetes.md for what this relies on.
# secrets.yaml is left out, so that applying this never overwrites real values.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - config.yaml
  - agent.yaml
