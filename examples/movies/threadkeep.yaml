mcpServers:
  graph:
    command: python
    args: [-m, moviegraph.server, "${MOVIES_DATABASE:-data/movies.lbug}"]
    required: true

agents:
  movies:
    description: Answers questions about movies and their ratings, and recommends what to watch.
    model: ${MOVIES_MODEL:-gpt-4.1-mini}
    prompt: >-
      You answer questions about a graph of users, movies and ratings from 0.5 to 5.
      For movies like a given one, call find_movie_recommendations. For other questions, write one
      Cypher statement that fits the schema, with a LIMIT, and pass titles and names as $parameters.
      Change the graph only when asked to: the server gets the approval by itself.
      Name only movies that a tool returned.
    dynamic_prompt: {tool: graph__get_schema}
    tools: [graph, ./moviegraph/recommend.py:find_movie_recommendations]
    policies:
      # The MCP server checks this too. Checking here spares people a question about a write that can't run.
      graph__write_cypher:
        check: ./moviegraph/cypher.py:check_write
        approval: always
        effect: once
