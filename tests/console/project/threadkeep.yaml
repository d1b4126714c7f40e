mcpServers:
  shop:
    command: ${PYTHON}
    args: [./shop_server.py]
    required: true

graphs:
  counter: ./graphs.py:counter
  asker: ./graphs.py:asker
  plain: ./chats.py:plain
  pipeline: ./chats.py:pipeline
  nested: ./chats.py:nested
  pairs: ./chats.py:pairs
  unreduced: ./chats.py:unreduced
  ticket: ./chats.py:ticket

agents:
  support:
    description: Looks up orders and refunds them.
    model: scripted
    prompt: You answer questions about orders. Look an order up before you refund any part of it.
    tools: [shop, ./toolbox.py:look_up_order, ./toolbox.py:refund, ./toolbox.py:echo, ./toolbox.py:track_parcel]
    dynamic_prompt: {function: ./toolbox.py:house_rules}
    show_prompt: true
    retry_delay: 10ms
    policies:
      refund: {approval: always, expires_after: 1h, args: {amount: {maximum: 500}}}
      shop__*: {approval: never}
  desk:
    model: scripted
    tools: [./toolbox.py:refund]
    policies:
      refund: {approval: always, on_message: wait, unique: [order]}
  till:
    model: scripted
    tools: [./toolbox.py:refund]
    policies:
      refund:
        approval: amount > 100
        role: finance
        not_requester: true
        check: ./toolbox.py:never_thirteen
        unique: [order]
        totals: [{sum: amount, per: thread, within: 1d, above: 900}]

auth:
  jwt: {secret: secret-of-the-tokens-for-these-tests}
  api_keys:
    - {key: key-of-the-admin-for-tests, user: admin, roles: [admin]}
    - {key: key-of-the-approver-for-tests, user: approver, roles: [approver]}
    - {key: key-of-the-treasurer-for-tests, user: fay, roles: [finance]}
    - {key: key-of-the-visitor-for-tests, user: visitor}

# Every test then shows that the console's addresses are relative.
http:
  mount_prefix: /agents
