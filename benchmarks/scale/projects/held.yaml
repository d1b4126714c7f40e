graphs:
  tool_turn: ../../yardstick/graphs.py:tool_turn
  approval: ../../yardstick/graphs.py:approval
  held: ./held.py:graph
