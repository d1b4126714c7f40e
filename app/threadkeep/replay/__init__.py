"""`threadkeep replay`: puts recorded turns to today's graphs, and says where they now decide otherwise."""
