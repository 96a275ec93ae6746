"""Campaigns, their decisions and their exclusions."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("installation", sa.Column("secret", sa.Text))
    op.execute(
        sa.text("UPDATE installation SET secret = :secret").bindparams(secret=secrets.token_hex(32))
    )
    op.create_table(
        "campaigns",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("budget", sa.BigInteger, nullable=False),
        sa.Column("spent", sa.BigInteger, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.CheckConstraint("0 <= spent AND spent <= budget", "within_budget"),
    )
    op.create_table(
        "decisions",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("campaign", sa.Integer, nullable=False),
        sa.Column("decided", sa.Double, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("offer", sa.Text),
        sa.Column("cost", sa.BigInteger, nullable=False),
        sa.Column("uplift", sa.Double),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("charged", sa.BigInteger, nullable=False),
        sa.Column("chances", sa.Text, nullable=False),
        sa.Column("user_id", sa.Text),
        sa.Column("features", sa.Text),
        sa.Column("outcome", sa.Double),
        sa.UniqueConstraint("key", "campaign", name="one_decision"),
    )
    op.create_index("decisions_in_time", "decisions", ["campaign", "decided"])
    op.create_table(
        "exclusions",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("campaign", sa.Integer, primary_key=True),
    )
