"""An index of the waiting jobs by their user, for a fair order."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute(
        """
        CREATE INDEX jobs_by_line ON procrastinate_jobs
            (coalesce(args->>'user', task_name), coalesce(scheduled_at, '-infinity'), id)
        WHERE status = 'todo'
        """
    )
