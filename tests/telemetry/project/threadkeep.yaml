graphs:
  plain: ./graphs.py:plain
mcpServers:
  raw:
    command: ${TEST_PYTHON}
    args: [raw_server.py]
agents:
  agent:
    model: {name: scripted, base_url: "${TEST_MODEL_URL}", api_key: "${TEST_MODEL_KEY}"}
    max_steps: 3
    retry_delay: 1ms
    tools: [./graphs.py:TOOLS]
    policies:
      pay: {approval: always}
      dawdle: {timeout: 50ms}
http:
  mount_prefix: /agents
auth:
  api_keys:
    - {key: admin-key-7361, user: ada, roles: [admin]}
    - {key: user-key-9204, user: bob}
