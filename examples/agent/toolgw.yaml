auth: {}                       # accepts the tokens that `toolgw token` makes
upstreams:
  shop:                        # served at http://127.0.0.1:8080/shop
    url: ${SHOP_URL:-http://127.0.0.1:9000/mcp}
    protocol: mcp
    headers: {Authorization: "Bearer ${SHOP_TOKEN}"}
    tools:                     # other tools are denied, and hidden
      list_refunds: {effect: read}
      refund: {allow: args.amount <= 500}
