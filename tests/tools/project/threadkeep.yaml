graphs:
  node: graphs:node
  once_sync: graphs:once_sync
  once_async: graphs:once_async
  once_failing: graphs:once_failing
  nested_sync: graphs:nested_sync
mcpServers:
  shop:
    command: ${TEST_PYTHON}
    args: [shop_server.py]
agents:
  agent:
    model: {name: scripted, base_url: "${TEST_MODEL_URL}", api_key: unused}
    max_repeats: 10
    tools: [shop, "toolbox:TOOLS"]
    policies:
      pay:
        args: {amount: {minimum: 1, maximum: 1000}}
        check: toolbox:not_unlucky
        approval: amount > 100
      buy: {approval: toolbox:is_watched, recheck: toolbox:price}
      sign: {approval: always, expires_after: 300ms}
      countersign:
        {approval: always, decisions: [approve, reject], role: lawyer, not_requester: true, expires_after: 1h}
      shop__order: {approval: quantity > 5}
      shop__die: {approval: never}
