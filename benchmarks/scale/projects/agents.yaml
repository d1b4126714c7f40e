graphs:
  bare: ./bare.py:graph
agents:
  guarded:
    model:
      name: scripted
      base_url: ${MODEL_URL}
    prompt: You are careful.
    tools: [./bare.py:look_up]
  guarded_reader:
    model:
      name: scripted
      base_url: ${MODEL_URL}
    prompt: You are careful.
    tools: [./bare.py:look_up]
    policies:
      look_up: {effect: none}
