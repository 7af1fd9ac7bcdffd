x-pay: &pay {upstream: claims, request: POST /payouts, args: {claim: c1}}
x-check: &check {upstream: fraud, tool: check, agent: fraud-bot, args: {claim: c1}}
cases:
  - {<<: *pay, name: a clean check, steps: [{<<: *check, result: {score: 0.1}}], expect: allow}
  - {<<: *pay, name: a bad score, steps: [{<<: *check, result: {score: 0.9}}], expect: denied, detail: does not allow}
  - {<<: *pay, name: no result, steps: [*check], expect: denied, detail: not kept}
  - {<<: *pay, name: no steps, expect: denied, detail: does not allow}
  - {name: no run, upstream: claims, request: POST /close, expect: denied, detail: in no run}
  - {name: an empty list needs no run, upstream: claims, request: POST /close, steps: [], expect: allow}
  - name: a step is the case's own unless it says otherwise
    upstream: claims
    request: POST /close
    steps: [{tool: look, params: {id: "7"}, query: {all: "1"}, result: open}]
    expect: denied
    detail: does not allow
