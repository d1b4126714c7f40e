graphs:
  react: ./react.py:make_graph
  review: ./review.py:make_graph
  retrieval: ./retrieval.py:make_graph
  routing: ./routing.py:make_graph
  subgraph: ./subgraph.py:make_graph
