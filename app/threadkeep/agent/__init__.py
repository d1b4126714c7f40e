"""The guarded ReAct agent: `create_agent`, and what bounds and repairs its calls to the model."""
