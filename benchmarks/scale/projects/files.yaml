graphs:
  files: ./files.py:graph
