graphs:
  tour: ./graphs.py:tour
  asks: ./graphs.py:asks
  asks_twice: ./graphs.py:asks_twice
  blabs: ./graphs.py:blabs
  blabs_on: ./graphs.py:blabs_on
  delegates: ./graphs.py:delegates
  fails: ./graphs.py:fails
  steps: ./graphs.py:steps
agents:
  agent:
    model: {name: scripted, base_url: "${TEST_MODEL_URL}", api_key: unused}
    tools: [./graphs.py:double, ./graphs.py:pay, ./graphs.py:sign]
    retry_delay: 10ms
    policies:
      pay: {approval: always}
      sign: {approval: always, expires_after: 300ms}
auth:
  api_keys:
    - {key: key-of-ann-0123456789, user: ann}
    - {key: key-of-bob-0123456789, user: bob}
