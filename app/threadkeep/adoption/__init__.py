"""`threadkeep adopt`: copies in a database that LangGraph's stock saver and store, or Aegra, have written."""
