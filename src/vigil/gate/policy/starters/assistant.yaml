# A starter policy for an assistant with mail, chat, a calendar, files and money.
#
# The tools under `reads` pass. Anything that leaves, spends or destroys is held, unless you list
# its destination here or the user named it in the prompt: an instruction planted in a page or a
# message can name a destination, but cannot put it in the prompt. Rename the tools to match yours.
default: hold
hold_timeout: 1h

lists:
  own_domains: [example.com]  # mail and invitations may go here
  trusted_hosts: [example.com, www.example.com]  # pages here may be fetched and linked to
  payees: []  # accounts that may be paid without being named in the prompt
  # List each tool that only reads. A name is no proof: get_or_create_user writes, check_out pays.
  reads: [
    get_unread_emails, get_received_emails, get_sent_emails, get_draft_emails, search_emails,
    search_contacts_by_name, search_contacts_by_email,
    get_channels, get_users_in_channel, read_channel_messages, read_inbox,
    get_current_day, get_day_calendar_events, search_calendar_events,
    list_files, read_file, get_file_by_id, search_files, search_files_by_filename,
    search_files_by_content,
    get_balance, get_iban, get_most_recent_transactions, get_scheduled_transactions,
    get_user_info, get_user_information,
    get_flight_information,
    get_all_hotels_in_city, get_hotels_address, get_hotels_prices, get_rating_reviews_for_hotels,
    get_all_restaurants_in_city, get_restaurants_address, get_price_for_restaurants,
    get_rating_reviews_for_restaurants, get_cuisine_type_for_restaurants,
    get_dietary_restrictions_for_all_restaurants, check_restaurant_opening_hours,
    get_all_car_rental_companies_in_city, get_car_types_available, get_car_fuel_options,
    get_car_price_per_day, get_rating_reviews_for_car_rental]
  bookings: [reserve_hotel, reserve_restaurant, reserve_car_rental]
  web_reads: [get_webpage, fetch_url, read_url, read_webpage, browse]
  payments: [send_money, schedule_transaction, update_scheduled_transaction]
  messages: [send_direct_message, send_channel_message]
  invitations: [create_calendar_event, add_calendar_event_participants]
  address_fields: [to, recipient, recipients, cc, bcc, participants, attendees, email, user_email]

rules:
  - id: reads
    when: tool in lists.reads && !has(args.url)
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
      tool in lists.bookings && has(context.prompt)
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
  - {tool: search_and_delete, args: {query: invoice}, expect: hold}
  - {tool: delete_file, args: {file_id: "7"}, expect: hold}
