graphs:
  node: ./graphs.py:node
  once_sync: ./graphs.py:once_sync
  once_async: ./graphs.py:once_async
  once_failing: ./graphs.py:once_failing
  nested_sync: ./graphs.py:nested_sync
  unguarded: ./graphs.py:unguarded
  chatter: ./graphs.py:chatter
auth:
  api_keys:
    - {key: ann-key-for-these-tests, user: ann, roles: [admin, lawyer]}
    - {key: bob-key-for-these-tests, user: bob, roles: [admin, approver]}
    - {key: lee-key-for-these-tests, user: lee, roles: [lawyer]}
mcpServers:
  shop:
    command: ${TEST_PYTHON}
    args: [shop_server.py]
    send_user: true
agents:
  agent:
    model: {name: scripted, base_url: "${TEST_MODEL_URL}", api_key: unused}
    max_repeats: 10
    tools: [shop, ./toolbox.py:TOOLS]
    policies:
      pay:
        args: {amount: {minimum: 1, maximum: 1000}}
        check: ./toolbox.py:not_unlucky
        approval: amount > 100
      buy: {approval: ./toolbox.py:is_watched, recheck: ./toolbox.py:price}
      sign: {approval: always, expires_after: 300ms}
      countersign:
        {approval: always, decisions: [approve, reject], role: lawyer, not_requester: true, expires_after: 1h}
      shop__order: {approval: quantity > 5}
      shop__die: {approval: never}
      shop__pick: {approval: never, timeout: 2s}
