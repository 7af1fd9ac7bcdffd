auth: {}
mode: observe # cases are decided as enforce would
requests: {max_body: 200, max_upload: 200}
rules:
  - {name: tripwire, when: 'path.startsWith("/prod/")', then: halt}
  - {name: no-secrets-in, stage: result, when: 'upstream == "wiki" && (has_secret(result) || status == 418)', then: deny}
upstreams:
  wiki: {url: "http://wiki.test", path: /}
  api:
    url: http://api.test
    tools:
      refund:
        match: POST /refunds
        limits: [{per: agent, window: 1h, max: 100, cost: args.amount}]
        schema: {args: {required: [amount]}, result: {required: [id]}}
      who: {match: GET /who, allow: 'agent == "a" && run == "r" && "s" in scopes && headers["x-team"] == query.team'}
      account: {match: "GET /accounts/{account}", allow: params.account == user}
      gold: {match: GET /gold, allow: 'claims.?tier.orValue("") == "gold" && !has(claims.act.act)'}
      force: {match: POST /force, allow: '!(has(args.force) && args.force) && !args.?force.orValue(false)'}
      form: {match: POST /form, allow: double(args.amount) <= 500 && double(args.amount) * 1.2 > 1}
      mail: {match: POST /mail, allow: 'args.to.all(address, address.endsWith("@example.com"))'}
      note: {match: POST /note, allow: '!body.matches("(?i)confidential")'}
      dry:
        match: POST /dry
        effect: '{{ args.?dry_run.orValue(false) ? "read" : "write" }}'
        allow: effect == "read"
