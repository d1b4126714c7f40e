extends: ./langgraph.json
graphs:
  support:
    policies:
      refund: {approval: amount > 100}
      search: {effect: none}  # It only reads, so it may run again after a crash.
approvals:
  on_message: wait  # A new message waits for a pending decision, instead of closing it.
  keep: 365d        # Who approved what stays on the record after a thread is deleted.
