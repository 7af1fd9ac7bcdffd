x-refund: &refund {request: POST /refunds}
cases:
  - {<<: *refund, name: small, args: {amount: 100}, expect: allow}
  - {<<: *refund, name: large, args: {amount: 101}, expect: approval_pending, rule: billing.refund.approval}
  - {<<: *refund, name: by a rule, agent: trainee, args: {amount: 1}, expect: approval_pending, rule: trainees, detail: are checked}
  - {<<: *refund, name: a denial wins, agent: trainee, args: {amount: 5001}, expect: denied, rule: billing.refund.allow}
