# A user's project, written against the first release. Every release serves it, so it may use nothing newer.
graphs:
  chat: ./graphs.py:chat
  shop: ./graphs.py:shop
  asker: ./graphs.py:asker
  nested_asker: ./graphs.py:nested_asker
  steps: ./graphs.py:steps
  mirror: ./graphs.py:mirror
  payer: ./graphs.py:payer
  with_guards: ./agents.py:with_guards
  with_tool_node: ./agents.py:with_tool_node
agents:
  declared:
    model: {name: scripted, base_url: "${TEST_MODEL_URL}", api_key: unused}
    tools: [./agents.py:refund, ./agents.py:write_off, ./agents.py:send, ./agents.py:upsert]
    policies:
      write_off: {approval: always, role: finance, not_requester: true, expires_after: 7d}
      send: {timeout: 1h}
      upsert: {timeout: 1h, effect: idempotent}
  offline:
    model: {object: "threadkeep.demo.offline_model:model"}
    tools: [./agents.py:list_notes]
auth:
  api_keys:
    - {key: key-of-ann-0123456789, user: ann}
    - {key: key-of-bob-0123456789, user: bob, roles: [finance]}
    - {key: key-of-root-0123456789, user: root, roles: [admin]}
webhooks:
  secret: ${TEST_WEBHOOK_SECRET}
  approvals: ["${TEST_RECEIVER_URL}/approvals"]
  allow: ["${TEST_RECEIVER_URL}/runs"]
