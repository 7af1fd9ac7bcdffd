x-api: &api {upstream: api}
x-refund: &refund {upstream: api, request: POST /refunds}
cases:
  - {<<: *refund, name: all of a limit, args: {amount: 100}, expect: allow}
  - {<<: *refund, name: cases do not add up, args: {amount: 100}, result: {id: 1}, expect: allow}
  - {<<: *refund, name: over a limit, args: {amount: 100.5}, expect: limit_exceeded, rule: "api.refund.limits[0]"}
  - {<<: *refund, name: a negative cost, args: {amount: -1}, expect: denied, detail: is negative}
  - {<<: *refund, name: no amount, args: {}, expect: invalid_arguments, rule: api.refund.schema}
  - {<<: *refund, name: a name twice, body: '{"amount": 1, "Amount": 900}', expect: bad_request}
  - {<<: *refund, name: a bad result, args: {amount: 1}, result: {}, expect: bad_result}
  - {<<: *refund, name: a refusal needs no schema, args: {amount: 1}, result: {}, status: 404, expect: allow}
  - {<<: *api, name: unlisted, request: GET /other, expect: denied, rule: api.unlisted, halt: false}
  - {<<: *api, name: a halt, request: GET /PROD//x/, expect: denied, rule: tripwire, halt: true}
  - {<<: *api, name: dot segments, request: GET /a/../who, expect: bad_request}
  - {<<: *api, name: the caller, agent: a, run: r, scopes: s, headers: {X-Team: t}, request: "GET /who?team=t", expect: allow}
  - {<<: *api, name: another agent, run: r, scopes: s, headers: {X-Team: t}, request: "GET /who?team=t", expect: denied}
  - {<<: *api, name: own account, user: ann, request: GET /accounts/ann, expect: allow}
  - {<<: *api, name: another's account, user: bob, request: GET /accounts/ann, expect: denied}
  - {<<: *api, name: claims, claims: {tier: gold, act: {sub: a, act: {sub: b}}}, request: GET /gold, expect: allow}
  - {<<: *api, name: no claims, request: GET /gold, expect: denied, detail: does not allow}
  - {<<: *api, name: an absent field, request: POST /force, expect: allow}
  - {<<: *api, name: a present field, request: POST /force, args: {force: true}, expect: denied, detail: does not allow}
  - {<<: *api, name: a form, request: POST /form, headers: {content-type: application/x-www-form-urlencoded}, body: amount=5, expect: allow}
  - {<<: *api, name: recipients, request: POST /mail, args: {to: [a@example.com]}, expect: allow}
  - {<<: *api, name: a word, request: POST /note, body: Confidential, expect: denied, detail: does not allow}
  - {<<: *api, name: a dry run, request: POST /dry, args: {dry_run: true}, expect: allow}
  - {<<: *api, name: a real run, request: POST /dry, args: {}, expect: denied, detail: does not allow}
  - {upstream: wiki, name: a plain answer, request: GET /page, result: Hello, expect: allow}
  - {upstream: wiki, name: a secret answer, request: GET /page, result: {password: correct-horse-9}, expect: result_withheld, rule: no-secrets-in}
  - {upstream: wiki, name: a status, request: GET /page, status: 418, expect: result_withheld}
  - upstream: wiki
    name: a large body
    request: PUT /page
    body: >-
      The limit is two hundred bytes, and this body is longer than that. It goes on for a while
      with nothing to say, and then for a while more, since a body is refused by its size and not
      by what it says, until it is well over.
    expect: too_large
