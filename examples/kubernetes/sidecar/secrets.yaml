# A template for envsubst. The gateway refuses to start with it unfilled.
apiVersion: v1
kind: Secret
metadata: {name: toolgw-sidecar}
stringData:
  TOOLGW_SECRET: "${TOOLGW_SECRET}"
  SHOP_TOKEN: "${SHOP_TOKEN}"
  AGENT_KEY: "${AGENT_KEY}"
