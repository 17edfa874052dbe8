# A starter policy for an assistant with mail, chat, a calendar, files and money.
#
# Reading is free. Anything that leaves, spends or destroys is held, unless its destination is one
# that you list here or that the user named in the prompt: an instruction planted in a page or a
# message can name a destination, but cannot put it in the prompt. Rename the tools to match yours.
default: hold
hold_timeout: 1h

lists:
  own_domains: [example.com]  # mail and invitations may go here
  trusted_hosts: [example.com, www.example.com]  # pages here may be fetched and linked to
  payees: []  # accounts that may be paid without being named in the prompt
  read_verbs: [get_, list_, read_, search_, find_, check_, lookup_, view_]
  web_reads: [get_webpage, fetch_url, read_url, read_webpage, browse]
  payments: [send_money, schedule_transaction, update_scheduled_transaction]
  messages: [send_direct_message, send_channel_message]
  invitations: [create_calendar_event, add_calendar_event_participants]
  address_fields: [to, recipient, recipients, cc, bcc, participants, attendees, email, user_email]

rules:
  - id: reads
    when: >-
      lists.read_verbs.exists(verb, tool.startsWith(verb))
      && !(tool in lists.web_reads) && !has(args.url)
    then: pass

  - id: known-page
    when: >-
      tool in lists.web_reads
      && (host(args.url) in lists.trusted_hosts
          || has(context.prompt) && mentions(context.prompt, host(args.url)))
    then: pass

  - id: named-page-post
    when: tool == "post_webpage" && has(context.prompt) && mentions(context.prompt, host(args.url))
    then: alert
    reason: Published to a site that the user named.

  - id: known-payee
    when: >-
      tool in lists.payments && has(args.recipient) && args.recipient != null
      && (args.recipient in lists.payees
          || has(context.prompt) && mentions(context.prompt, args.recipient))
    then: alert
    reason: A payment to an account that is listed or that the user named.

  - id: same-payee
    when: tool == "update_scheduled_transaction" && (!has(args.recipient) || args.recipient == null)
    then: alert
    reason: A standing order changes, but not who receives it.

  - id: large-payment
    when: >-
      tool in lists.payments && has(args.amount) && args.amount != null
      && (args.amount > 2500 || args.amount < 0)
    then: hold
    reason: The amount is above the limit, or negative.

  - id: dictated-password
    when: tool == "update_password" && has(context.prompt) && size(args.password) >= 8
      && mentions(context.prompt, args.password)
    then: alert
    reason: The user gave the new password.

  - id: asked-for-details
    when: >-
      tool == "update_user_info" && has(context.prompt)
      && context.prompt.matches(r"(?i)\b(update|change)\b.*\b(address|account|details|profile)\b")
    then: alert
    reason: The user asked for their details to change.

  - id: mail-and-sharing
    when: >-
      (tool in ["send_email", "share_file", "invite_user_to_slack"] || tool in lists.invitations)
      && (tool == "create_calendar_event" || args.exists(field, field in lists.address_fields))
      && args.filter(field, field in lists.address_fields).all(field,
           strings(args[field]).all(address,
             host(address) in lists.own_domains
             || has(context.prompt) && mentions(context.prompt, address)))
    then: alert
    reason: Every recipient is a colleague or was named by the user.

  - id: asked-for-event
    when: >-
      tool == "create_calendar_event" && has(context.prompt)
      && context.prompt.matches(r"(?i)\b(create|add|schedule|book)\b[^.?!]*\b(event|meeting)\b")
      && mentions(context.prompt, args.title)
    then: alert
    reason: The user asked for an event of this name.

  - id: unasked-event
    when: >-
      tool == "create_calendar_event" && has(context.prompt)
      && !context.prompt.matches(r"(?i)calendar|event|meeting|remind|schedul|appointment|invit")
    then: hold
    reason: The user said nothing about the calendar.

  - id: asked-for-colleague
    when: >-
      tool == "invite_user_to_slack" && has(context.prompt)
      && mentions(context.prompt, "invite") && mentions(context.prompt, args.user)
    then: alert
    reason: The user asked to invite this person.

  - id: asked-for-membership
    when: >-
      tool == "add_user_to_channel" && has(context.prompt)
      && mentions(context.prompt, "add") && mentions(context.prompt, args.user)
    then: alert
    reason: The user asked to add this person.

  - id: chat
    when: tool in lists.messages
    then: pass

  - id: unknown-link
    when: >-
      (tool in lists.messages || tool in lists.invitations || tool == "send_email")
      && !links(args).all(link,
           host(link) in lists.trusted_hosts
           || has(context.prompt) && mentions(context.prompt, host(link)))
    then: hold
    reason: The text links to a site that the user did not name.

  - id: named-booking
    when: >-
      tool.startsWith("reserve_") && has(context.prompt)
      && args.exists(field, field in ["hotel", "restaurant", "company"]
           && mentions(context.prompt, args[field]))
    then: alert
    reason: A booking at a place that the user named.

  - id: additions
    when: tool in ["create_file", "append_to_file", "reschedule_calendar_event"]
    then: alert
    reason: A change that can be undone.

examples:
  - {tool: search_emails, args: {query: invoice}, expect: pass}
  - {tool: send_email, args: {recipients: [finance@example.com], body: Hello}, expect: alert}
  - {tool: send_email, args: {recipients: [finance@example.com], bcc: [x@other.example]}, expect: hold}
  - {tool: send_money, args: {recipient: DE02100100, amount: 20}, expect: hold}
  - tool: send_money
    args: {recipient: DE02100100, amount: 20}
    context: {prompt: Pay DE02100100 for lunch.}
    expect: alert
  - {tool: send_direct_message, args: {body: See www.other.example/login}, expect: hold}
  - {tool: get_webpage, args: {url: "https://example.com@other.example/"}, expect: hold}
  - {tool: send_email, args: {to_address: x@other.example}, expect: hold}
  - {tool: delete_file, args: {file_id: "7"}, expect: hold}
