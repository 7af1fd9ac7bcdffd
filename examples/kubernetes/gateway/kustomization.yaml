# The gateway in pods of its own, which agents cannot go around. See docs/kubernetes.md.
# secrets.yaml is left out, so that applying this never overwrites real values.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - network.yaml
  - config.yaml
  - gateway.yaml
  - redis.yaml
  - postgres.yaml
  - shop.yaml
  - agent.yaml
