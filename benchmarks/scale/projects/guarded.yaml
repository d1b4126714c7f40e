graphs:
  bare: ../../yardstick/graphs.py:tool_turn
  guarded:
    path: ../../yardstick/graphs.py:tool_turn
    policies: {}
