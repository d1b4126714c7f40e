"""The PostgreSQL cluster that Threadkeep runs for itself when no DATABASE_URL is set."""
