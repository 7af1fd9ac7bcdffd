# The gateway reloads this by itself, and keeps the old config if the new one is bad.
apiVersion: v1
kind: ConfigMap
metadata: {name: toolgw, namespace: toolgw}
data:
  toolgw.yaml: |
    listen: ":8080"
    admin:
      listen: ":8081"          # for the probes; the network policy lets no pod in
    secret: ${TOOLGW_SECRET}
    store:
      redis: redis://:${REDIS_PASSWORD}@redis.toolgw:6379/0
    history:
      postgres: postgres://toolgw:${POSTGRES_PASSWORD}@postgres.toolgw:5432/toolgw
    auth:
      api_keys:
        support-bot: {key: "${AGENT_KEY}"}
    upstreams:
      shop:
        url: http://shop.toolgw:9000/mcp
        protocol: mcp
        headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
        tools:
          list_refunds: {effect: read}
          refund: {allow: args.amount <= 500}
