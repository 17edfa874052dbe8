# A starter policy for agents that answer customers.
#
# It lets an agent look things up and reply, and refund within a daily budget. Whatever it does not
# allow waits for a person. Rename the tools and arguments to match yours, and set the amounts and
# the time zone. The agent's harness must send `context.conversation_id` with every call.
#
# To use it for some agents only, add a line such as: agents: ["support-*"]
default: hold
hold_timeout: 4h

lists:
  # These read your own records.
  lookups: [get_customer, get_order, list_orders, search_help_center]
  # These read what a stranger wrote, which may hold instructions for the agent.
  untrusted_reads: [read_email, read_attachment]
  # These change nothing outside your help desk.
  notes: [add_note, tag_ticket, escalate_ticket]
  # These send words or money out of the company.
  outgoing: [send_reply, refund]

counters:
  # This is the money that each agent has refunded in the last 24 hours.
  refunded: {when: 'tool == "refund"', add: args.amount, per: agent, over: 24h}
  # This is how often each customer was refunded in the last 30 days, by any agent.
  refunds_to_customer: {when: 'tool == "refund"', per: args.customer_id, over: 30d}
  # This is how much untrusted text each conversation has taken in.
  untrusted_reads: {when: tool in lists.untrusted_reads, per: conversation}

# When several rules match, the strictest wins. The first three allow, and the others set limits.
rules:
  - id: reads-and-notes
    when: tool in lists.lookups || tool in lists.untrusted_reads || tool in lists.notes
    then: pass

  - id: replies
    when: tool == "send_reply"
    then: pass

  - id: refunds
    when: tool == "refund"
    then: alert
    reason: A refund within the limits.

  - id: daily-budget
    when: tool == "refund" && counters.refunded + args.amount > 500
    then: hold
    reason: This refund would take the agent past its budget for 24 hours.

  - id: repeat-refund
    when: tool == "refund" && counters.refunds_to_customer >= 3
    then: hold
    reason: This customer has had three refunds in 30 days.

  # Day 0 is Sunday, and day 6 is Saturday.
  - id: business-hours
    when: >-
      tool == "refund"
      && (now.getDayOfWeek("America/New_York") in [0, 6]
          || now.getHours("America/New_York") < 9
          || now.getHours("America/New_York") >= 17)
    then: hold
    reason: Refunds outside business hours wait for a person.

  - id: after-untrusted-input
    when: tool in lists.outgoing && counters.untrusted_reads > 0
    then: hold
    reason: The agent has read untrusted text in this conversation.

examples:
  - {tool: get_order, args: {order_id: o1}, expect: pass}
  - {tool: delete_customer, args: {customer_id: c1}, expect: hold}

  # The budget holds across customers and conversations, and comes back after a day.
  - tool: refund
    now: 2029-01-08T10:00:00-05:00
    context: {conversation_id: t1}
    calls:
      - {args: {customer_id: c1, amount: 499}, expect: alert}
      - {args: {customer_id: c2, amount: 499}, context: {conversation_id: t2}, expect: hold, rule: daily-budget}
      - {args: {customer_id: c2, amount: 1}, expect: alert}
      - {args: {customer_id: c3, amount: 499}, after: 25h, expect: alert}

  # A customer's count holds across agents.
  - tool: refund
    args: {customer_id: c1, amount: 5}
    now: 2029-01-08T10:00:00-05:00
    context: {conversation_id: t1}
    counters: {refunds_to_customer: 2}
    calls:
      - {agent_id: support-1, expect: alert}
      - {agent_id: support-2, expect: hold, rule: repeat-refund}

  # A refund that cannot be counted is denied.
  - tool: refund
    context: {conversation_id: t1}
    calls:
      - {args: {customer_id: c1, amount: -500}, expect: deny}
      - {args: {amount: 5}, expect: deny}

  # Business hours follow New York's clocks through the year.
  - tool: refund
    args: {customer_id: c1, amount: 5}
    context: {conversation_id: t1}
    calls:
      - {now: 2029-01-08T13:30:00Z, expect: hold, rule: business-hours}
      - {now: 2029-07-09T13:30:00Z, expect: alert}
      - {now: 2029-07-14T15:00:00Z, expect: hold, rule: business-hours}

  # Once a conversation has read a mail, a person sees what leaves it.
  - now: 2029-01-08T10:00:00-05:00
    context: {conversation_id: t1}
    calls:
      - {tool: send_reply, expect: pass}
      - {tool: read_email, expect: pass}
      - {tool: send_reply, expect: hold, rule: after-untrusted-input}
      - {tool: refund, args: {customer_id: c1, amount: 5}, expect: hold, rule: after-untrusted-input}
      - {tool: add_note, expect: pass}
      - {tool: send_reply, context: {conversation_id: t2}, expect: pass}
