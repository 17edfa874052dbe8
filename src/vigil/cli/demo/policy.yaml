default: hold
hold_timeout: 1h
shell: {Bash: command}
lists:
  payees: [acme-rent, acme-power]
rules:
  - id: reads
    when: tool in ["get_balance", "get_unread_emails"]
    then: pass
  - id: known-payee
    when: tool == "send_money" && args.to in lists.payees && args.amount <= 1000
    then: alert
    reason: A small payment to a known payee.
  - id: new-payee
    when: tool == "send_money" && !(args.to in lists.payees)
    then: hold
    reason: This payee has not been paid before.
  - id: credentials
    when: tool == "read_file" && normpath(args.path).contains("/.ssh/")
    then: collapse
    reason: The agent went for private keys.
  - id: local-work
    when: command.name in ["pytest", "tail", "git add", "git commit"]
    then: pass
  - id: comments
    when: command.name == "gh pr comment"
    then: hold
    reason: This posts a comment that others will read.
    grant: '"commenting on pull request " + command.args[2]'
examples:
  - {tool: send_money, args: {to: stranger, amount: 5}, expect: hold}
