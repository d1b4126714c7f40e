mcpServers:
  notes:
    command: ${PYTHON}
    args: [-P, -m, threadkeep.demo.notes_server, notes.json]
agents:
  clerk:
    model: {name: scripted, base_url: "${MODEL_URL}", api_key: unused}
    tools: [notes__list_notes, ./tools.py:refund]
    retry_delay: 50ms
    policies:
      refund: {approval: always, timeout: 5m}
graphs:
  ordinary:
    path: ./ordinary.py:graph
    policies:
      refund: {approval: always}
      notes__list_notes: {effect: none}
