"""Redemptions; what an offer really cost; the limits that a decision falls within."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("reported_cost", sa.BigInteger))
    op.add_column("decisions", sa.Column("granted", sa.BigInteger))
    op.add_column("decisions", sa.Column("within_limits", sa.LargeBinary))
    op.add_column("decisions", sa.Column("prospects", sa.LargeBinary))
    op.create_table(
        "redemptions",
        sa.Column("campaign", sa.Integer, primary_key=True),
        sa.Column("order_key", sa.LargeBinary, primary_key=True),
        sa.Column("decision", sa.BigInteger, nullable=False),
        sa.Column("redeemed", sa.Double, nullable=False),
        sa.Column("basket", sa.BigInteger, nullable=False),
        sa.Column("discount", sa.BigInteger, nullable=False),
        sa.Column("cancelled", sa.Double),
    )
    standing = sa.text("cancelled IS NULL")
    op.create_index(
        "one_redemption",
        "redemptions",
        ["decision"],
        unique=True,
        sqlite_where=standing,
        postgresql_where=standing,
    )
