auth: {}
upstreams:
  fraud:
    url: https://fraud.test
    protocol: mcp
  claims:
    url: https://claims.test
    run: "{{ args.claim }}"
    tools:
      pay:
        match: POST /payouts
        allow: >-
          steps.exists(s, s.tool == "check" && s.agent == "fraud-bot" && s.args.claim == run && s.result.structuredContent.score < 0.5)
      look: {match: "GET /claims/{id}"}
      close:
        match: POST /close
        allow: '!steps.exists(s, s.tool == "look" && s.agent == agent && s.params.id == "7" && s.query.all == "1" && s.result == "open")'
