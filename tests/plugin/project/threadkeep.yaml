# As it would be in production: none of these variables is set here.
auth:
  api_keys: [{key: "${DESK_KEY}", user: desk}, {key: "${SECOND}", user: other}]
  jwt: {jwks_url: "${JWKS}"}
  path: ./handlers.py:auth
approvals:
  on_message: wait
  notify: [{url: "${SLACK_URL}"}]
webhooks: {secret: "${WEBHOOK_SECRET}", runs: ["${RUNS_HOOK}"]}
env: {LANGSMITH_TRACING: "true", THREADKEEP_WORKERS: "2", SHOP_NAME: Lamps}
graphs:
  shop:
    path: ./graphs.py:shop
    policies:
      refund: {approval: amount > 100, role: finance, unique: [order]}
  unguarded: ./graphs.py:shop
  probe: ./graphs.py:probe
  judge: ./graphs.py:judge
agents:
  declared:
    model: {name: "${MODEL}", base_url: "${MODEL_URL}", api_key: "${MODEL_KEY}"}
    retry_delay: 1ms
    tools: [./graphs.py:refund]
