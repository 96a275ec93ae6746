"""Each decision's orders, and the exclusion list of all campaigns."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("orders", sa.LargeBinary))
    shared_list = sa.Column("shared_list", sa.Text, nullable=False, server_default="{}")
    op.add_column("installation", shared_list)
