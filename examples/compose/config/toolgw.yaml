# The gateway reloads this file by itself when it changes.
listen: ":8080"
secret: ${TOOLGW_SECRET}
store:
  redis: redis://:${REDIS_PASSWORD}@redis:6379/0
history:
  postgres: postgres://toolgw:${POSTGRES_PASSWORD}@postgres:5432/toolgw
auth:
  api_keys:
    support-bot: {key: "${AGENT_KEY}"}
upstreams:
  shop:
    url: http://shop:9000/mcp
    protocol: mcp
    headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
    tools:
      list_refunds: {effect: read}
      refund: {allow: args.amount <= 500}
