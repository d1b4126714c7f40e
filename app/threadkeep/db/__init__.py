"""PostgreSQL: the pool, notifications, migrations, and how values are stored."""
