auth: {}
rules:
  - {name: trainees, when: agent == "trainee", then: require_approval, message: Trainees are checked.}
upstreams:
  billing:
    url: http://billing.test
    tools:
      refund:
        match: POST /refunds
        allow: args.amount <= 5000
        approval: {when: args.amount > 100}
