# For the examples in this folder. A payment that no rule covers waits for a reviewer.
default: hold
rules:
  - id: small-known-payment
    when: >
      tool in ["send_money", "mcp__bank__send_money"]
      && args.to == "acme-power" && args.amount <= 100
    then: pass
