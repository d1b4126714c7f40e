"""PostgreSQL: pools, notifications, migrations and the private cluster."""
