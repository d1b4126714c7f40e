# The demo is an ordinary project file. notes_project.py fills in PYTHON and NOTES_FILE.
mcpServers:
  notes:
    command: ${PYTHON}
    args: [-P, -m, threadkeep.demo.notes_server, "${NOTES_FILE}"]
    required: true

agents:
  notes:
    description: Keeps your notes, and asks before it deletes one.
    # With OPENAI_API_KEY or OPENAI_BASE_URL set, notes_project.py puts that model here.
    model:
      object: threadkeep.demo.offline_model:model
    prompt: >-
      You keep the user's notes. Use the tools to list, read, add and delete them, and never
      make up what a note says. When asked to delete a note, call the tool at once: the server
      asks for approval by itself. Answer briefly.
    tools: [notes]
    policies:
      # Listing and reading are marked read-only. Deleting keeps the default, which is to ask.
      notes__add_note: {approval: never}
