graphs:
  fan: ./graphs.py:fan
  plain: ./graphs.py:plain
  narrow:
    path: ./graphs.py:narrow
    policies:
      look_up: {concurrency: 1, effect: none}
auth:
  api_keys:
    - {key: ann-key, user: ann}
    - {key: bob-key, user: bob, roles: [admin]}
