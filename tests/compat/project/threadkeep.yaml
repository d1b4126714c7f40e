graphs:
  echo: ./graphs.py:echo
  steps: ./graphs.py:steps
  review: ./graphs.py:review
  nested: ./graphs.py:nested
  deltas: ./graphs.py:deltas
  memory: ./graphs.py:memory
agents:
  cashier:
    model: {name: scripted, base_url: "${MODEL_URL}", api_key: none}
    tools: [./graphs.py:pay]
    policies:
      pay: {approval: always}
auth:
  api_keys:
    - {key: ann-key, user: ann@example.com}
    - {key: bob-key, user: bob}
    - {key: root-key, user: root, roles: [admin]}
