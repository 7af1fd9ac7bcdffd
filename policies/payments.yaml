# yaml-language-server: $schema=policy.schema.json
#
# Bounds on each call that moves money. Such a call is known by the end of its path
# (/refunds, /payouts) or by a word in its tool's name (create_refund), and its sum
# by the argument "amount". Change these, and the cap, to fit your API.
#
# A payment whose amount cannot be read is denied. Other calls are left alone,
# whatever their body is.
#
# A cap on each call is no budget. Put that on the tool, in the config:
#   limits: [{per: agent, window: 24h, max: 5000, cost: double(args.amount)}]
rules:
  - name: payment-amount
    # The cap is in the API's own unit, which is often cents. double() reads the text
    # of a form field too, and the test is turned around so that NaN fails it.
    when: >-
      effect != "read" &&
      (path.matches("(?i)/(refund|payout|transfer|charge|payment|payment_intent)s?$") ||
       tool.matches("(?i:refund|payout|transfer|charge|payment)|(^|[_.-])pay($|[_.A-Z-])")) &&
      has(args.amount) && !(double(args.amount) > 0.0 && double(args.amount) <= 1000.0)
    then: deny
    message: An amount must be above 0 and at most 1000. Do not split a larger one; ask a person to make it.

  - name: refund-names-amount
    # Many APIs take a refund with no amount for a full one, which would pass the cap.
    when: >-
      effect != "read" &&
      (path.matches("(?i)/refunds?$") || tool.matches("(?i)^((create|issue)[_.-]?)?refund([_.-]?(order|payment|charge))?$")) &&
      !has(args.amount)
    then: deny
    message: A refund must say its amount.

  - name: no-payee-changes
    # Changing where money goes is the usual aim of a forged invoice or e-mail.
    when: >-
      effect != "read" &&
      (path + " " + tool).matches("(?i)(bank|external)[_-]?account|payee|beneficiar")
    then: deny
    message: Only people change where money is sent.
