# A template for envsubst. The gateway refuses to start with it unfilled.
apiVersion: v1
kind: Secret
metadata: {name: toolgw, namespace: toolgw}
stringData:
  TOOLGW_SECRET: "${TOOLGW_SECRET}"
  REDIS_PASSWORD: "${REDIS_PASSWORD}"
  POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"
  SHOP_TOKEN: "${SHOP_TOKEN}"
  AGENT_KEY: "${AGENT_KEY}"
---
apiVersion: v1
kind: Secret
metadata: {name: agent, namespace: agents}
stringData:
  AGENT_KEY: "${AGENT_KEY}"
