# `threadkeep check` validates this file. `threadkeep schema` prints every key that it may have.
approvals:
  on_message: wait  # A new message waits for a pending decision, instead of closing it.
  keep: 365d        # Who approved what stays on the record after a thread is deleted.

agents:
  assistant:
    description: Keeps your notes.
    # A rule-based stand-in, so that the project runs as it is. For a real model, put
    # OPENAI_API_KEY or OPENAI_BASE_URL in .env, and name the model instead:
    #   model: gpt-4.1-mini
    model: {object: "threadkeep.demo.offline_model:model"}
    prompt: You keep the user's notes. Use the tools, and answer briefly.
    tools:
      - ./tools.py:list_notes
      - ./tools.py:read_note
      - ./tools.py:add_note
      - ./tools.py:delete_note
    policies:
      # Calls of each tool at once, over all conversations. The default is 10; further calls wait.
      "*": {concurrency: 100}
      list_notes: {effect: none}
      read_note: {effect: none}
      delete_note: {approval: always}

# Graphs that you write yourself:
# graphs:
#   support: ./support.py:graph

# MCP servers. Add a server's name to an agent's tools:
# mcpServers:
#   time:
#     command: uvx
#     args: [mcp-server-time]
