auth: {}
rules:
  - {name: interns-read, when: 'agent == "intern" && effect != "read"', then: deny}
  - {name: no-salaries, stage: result, when: 'tool == "find" && "salary" in result.structuredContent', then: deny}
upstreams:
  crm:
    url: http://crm.test/mcp
    protocol: mcp
    tools:
      find: {}
      refund: {allow: args.amount <= 50, effect: write}
