mcpServers:
  notes:
    command: ${PYTHON}
    args: [-P, -m, threadkeep.demo.notes_server, notes.db]
    required: true
  mail:
    command: never-started
    disabled: true

agents:
  plain:
    model: &model {name: main, base_url: "${MODEL_URL}", api_key: "${MODEL_KEY}"}
    prompt: Be careful.
    tools: &tools ["./parts.py:tools"]
    policies: &policies
      refund: {approval: always}
    retry_delay: 1ms
    fallback_answer: Nothing came to mind.
  brief:
    model: *model
    tools: *tools
    max_steps: 2
    token_budget: 5000
  hasty:
    model: *model
    tools: *tools
    time_budget: 1ms
  patient:
    model: *model
    tools: *tools
    policies: *policies
    time_budget: 1h
  backed:
    model: *model
    fallback_model: {name: spare, base_url: "${MODEL_URL}", provider: openai, api_key: other-key}
    tools: *tools
    model_retries: 1
    retry_delay: 1ms
  thinker:
    model: {name: main, base_url: "${MODEL_URL}", send_reasoning: turn, max_tokens: 50, headers: {X-Team: ops}}
    tools: *tools
  judge:
    model: *model
    tools: *tools
    output_schema:
      type: object
      properties: {score: {type: integer, maximum: 5}}
      required: [score]
  small:
    model: *model
    prompt: Be careful.
    tools: *tools
    policies: *policies
    context_tokens: 1500
    retry_delay: 1ms
  cramped:
    model: *model
    tools: *tools
    context_tokens: 256
  analyst:
    model: *model
    prompt: Be careful.
    dynamic_prompt: {function: "./parts.py:schema"}
    context_tokens: 1500
  watchful:
    model: *model
    prompt: Be careful.
    dynamic_prompt: {function: "./parts.py:news"}
    tools: *tools
    policies: *policies
    max_steps: 6
    show_prompt: false
  librarian:
    model: *model
    dynamic_prompt: {tool: notes__list_notes}
    tools: ["notes__read_*", mail]
  unstreamed:
    model: {name: main, base_url: "${MODEL_URL}", options: {disable_streaming: true}}
    tools: *tools
  impatient:
    model: {name: main, base_url: "${MODEL_URL}", timeout: 200ms}
    model_retries: 0
  distilled:
    model: {<<: *model, name: deepseek-r1-distill-llama-70b}
    tools: *tools
  full:
    model: *model
    tools: ["./parts.py:as_many_as_openai_takes"]
