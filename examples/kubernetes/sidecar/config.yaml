apiVersion: v1
kind: ConfigMap
metadata: {name: toolgw-sidecar}
data:
  toolgw.yaml: |
    listen: 127.0.0.1:8080
    admin:
      listen: 127.0.0.1:8081   # the agent can reach it, but has no operator's token
    secret: ${TOOLGW_SECRET}
    store:
      dir: /data/toolgw-data
    auth:
      api_keys:
        support-bot: {key: "${AGENT_KEY}"}
    upstreams:
      shop:
        url: https://shop.example.com/mcp
        protocol: mcp
        headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
        tools:
          list_refunds: {effect: read}
          refund: {allow: args.amount <= 500}
