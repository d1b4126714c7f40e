# Neo4j for neo4j.yaml. Threadkeep itself runs on the host.
services:
  neo4j:
    image: neo4j:5.26
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to eight or more characters}
      # The MCP server reads the schema with apoc.meta.schema.
      NEO4J_PLUGINS: '["apoc"]'
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    volumes:
      - neo4j:/data
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://localhost:7474"]
      interval: 5s
      retries: 30

volumes:
  neo4j:
