"""Users' features, and the id of the installation."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    installation = op.create_table("installation", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(installation, [{"id": uuid.uuid4().hex}])
    op.create_table(
        "user_features",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("features", sa.Text, nullable=False),
        sa.Column("updated", sa.Double, nullable=False),
    )
