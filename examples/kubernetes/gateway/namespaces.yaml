# Agents have a namespace of their own, since any pod can mount its namespace's Secrets.
# The restricted level also forbids hostNetwork, which network policies do not bind.
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: toolgw
  labels: {pod-security.kubernetes.io/enforce: restricted}
