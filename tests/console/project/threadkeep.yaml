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

auth:
  api_keys:
    - {key: key-of-the-admin-for-tests, user: admin, roles: [admin]}
    - {key: key-of-the-approver-for-tests, user: approver, roles: [approver]}
    - {key: key-of-the-visitor-for-tests, user: visitor}

# Every test then shows that the console's addresses are relative.
http:
  mount_prefix: /agents
