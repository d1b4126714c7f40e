mcpServers:
  graph:
    command: ${NEO4J_MCP_COMMAND:-uvx mcp-neo4j-cypher@0.6.0}
    env:
      NEO4J_URI: ${NEO4J_URI:-bolt://127.0.0.1:7687}
      NEO4J_USERNAME: ${NEO4J_USERNAME:-neo4j}
      NEO4J_PASSWORD: ${NEO4J_PASSWORD}
      NEO4J_READ_TIMEOUT: "10"
      FASTMCP_CHECK_FOR_UPDATES: "off"
    # The first start downloads the server.
    start_timeout: 5m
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
    dynamic_prompt: {tool: graph__get_neo4j_schema}
    tools: [graph, ./moviegraph/recommend.py:find_movie_recommendations]
    policies:
      # To Neo4j, LOAD CSV from a URL is a read like any other.
      graph__read_neo4j_cypher:
        check: ./moviegraph/cypher.py:check_read
      graph__write_neo4j_cypher:
        check: ./moviegraph/cypher.py:check_write
        approval: always
        effect: once
