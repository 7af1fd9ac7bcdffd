# yaml-language-server: $schema=../cases.schema.json
x-form: &form {Content-Type: application/x-www-form-urlencoded}
x-amount: &amount {expect: denied, rule: payment-amount}
cases:
  - {name: a refund at the cap, request: POST /orders/1/refunds, args: {amount: 1000}, expect: allow}
  - {name: a decimal amount, request: POST /t/2, args: {amount: 19.99}, expect: allow}
  - {name: a form, request: POST /v1/charges, headers: *form, body: amount=250&currency=usd, expect: allow}
  - {name: reading refunds, request: "GET /refunds?id=1&id=2", expect: allow}
  - {name: reading payees, request: GET /payees, expect: allow}
  - {name: an amount that is no money, request: POST /stock, args: {amount: 50000}, expect: allow}
  - {name: a transfer that is no money, request: POST /t/3, args: {issue: 7}, expect: allow}
  - {name: a receipt that is no JSON, request: PUT /payments/1/receipt, body: "%PDF-1.7", expect: allow}
  - {name: a note on a refund, request: PATCH /refunds/re_1, args: {note: late}, expect: allow}

  - {<<: *amount, name: over the cap, request: POST /payouts, args: {amount: 1000.01}}
  - {<<: *amount, name: over the cap by a tool's name, request: POST /t/2, args: {amount: 5000}}
  - {<<: *amount, name: over the cap in a form, request: POST /v1/charges, headers: *form, body: amount=5000}
  - {<<: *amount, name: over the cap in another spelling, request: POST //Payouts/, args: {amount: 5000}}
  - {<<: *amount, name: a negative amount, request: POST /refunds, args: {amount: -5}}
  - {<<: *amount, name: an amount that is NaN, request: POST /refunds, args: {amount: NaN}}
  - {<<: *amount, name: an amount in another case, request: POST /payouts, args: {Amount: 5000}, detail: must be spelled}
  - {<<: *amount, name: an amount in the query, request: "POST /payouts?amount=5000", detail: belongs in the body}
  - {<<: *amount, name: a payment in XML, request: POST /payouts, body: <amount>5000</amount>, detail: could not be evaluated}
  - {<<: *amount, name: a list of payments, request: POST /payouts, args: [{amount: 5000}], detail: could not be evaluated}
  - {name: a full refund, request: POST /orders/1/refunds, expect: denied, rule: refund-names-amount}
  - {name: a full refund by a tool's name, request: POST /t/2, args: {order: 1}, expect: denied, rule: refund-names-amount}
  - {name: a new bank account, request: POST /vendors/1/bank_accounts, args: {bank: x}, expect: denied, rule: no-payee-changes}
  - {name: a payee by a tool's name, request: POST /t/4, args: {id: 1}, expect: denied, rule: no-payee-changes}
