"""The database's tables, as the latest migration leaves them. Times are seconds since 1970."""

import sqlalchemy as sa

REVISION = "0006"
metadata = sa.MetaData()
installation = sa.Table(
    "installation",
    metadata,
    # Keeps this database's cache keys apart from any other's.
    sa.Column("id", sa.Text, primary_key=True),
    # The key of the hash under which decisions know a user.
    sa.Column("secret", sa.Text),
    # As JSON: how the exclusion list of all campaigns stands.
    sa.Column("shared_list", sa.Text, nullable=False, server_default="{}"),
)
user_features = sa.Table(
    "user_features",
    metadata,
    # In its canonical spelling.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("features", sa.Text, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
)
campaigns = sa.Table(
    "campaigns",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("terms", sa.Text, nullable=False),
    sa.Column("budget", sa.BigInteger, nullable=False),
    # Paid and reserved, less what late conversions have added beyond the budget.
    sa.Column("spent", sa.BigInteger, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.CheckConstraint("0 <= spent AND spent <= budget", "within_budget"),
)
decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("serial", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("key", sa.LargeBinary, nullable=False),
    sa.Column("campaign", sa.Integer, nullable=False),
    sa.Column("decided", sa.Double, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("offer", sa.Text),
    sa.Column("cost", sa.BigInteger, nullable=False),
    # Predicted for the offer that the user got, or would have got outside the hold-out.
    sa.Column("uplift", sa.Double),
    sa.Column("reason", sa.Text, nullable=False),
    # What it has paid or reserved. A campaign's `spent` is the sum of these, and its surcharges.
    sa.Column("charged", sa.BigInteger, nullable=False),
    sa.Column("chances", sa.Text, nullable=False),
    # These two, the uplift and the baseline are erased when the user is deleted.
    sa.Column("user_id", sa.Text),
    sa.Column("features", sa.Text),
    sa.Column("outcome", sa.Double),
    # The offer that the user was first meant to get, held out or not. It is drawn independently of
    # the hold-out. Up to release 0.2.0 it is the model's choice, which exploration could overrule.
    sa.Column("intended", sa.Text),
    # The outcome that the model predicted with no offer.
    sa.Column("baseline", sa.Double),
    # The user was turned away for want of money, and this is their second decision.
    sa.Column("reconsidered", sa.Boolean, nullable=False, server_default=sa.false()),
    # What outcomes or orders said that the offer really cost.
    sa.Column("reported_cost", sa.BigInteger),
    # The discount that checkout was granted, unless it has been cancelled.
    sa.Column("granted", sa.BigInteger),
    # In a campaign with limits: a bit for each limit whose `where` the user meets.
    sa.Column("within_limits", sa.LargeBinary),
    # There too: what each offer would gain and cost, for the forecast. It is erased with the user.
    sa.Column("prospects", sa.LargeBinary),
    # The user's orders since the decision, as MessagePack. They are erased with the user.
    sa.Column("orders", sa.LargeBinary),
    sa.UniqueConstraint("key", "campaign", name="one_decision"),
    sa.Index("decisions_in_time", "campaign", "decided"),
)
# The discounts that checkout was granted. A cancelled one stays, so that it is not paid again.
redemptions = sa.Table(
    "redemptions",
    metadata,
    sa.Column("campaign", sa.Integer, primary_key=True),
    # The keyed hash of the order's id.
    sa.Column("order_key", sa.LargeBinary, primary_key=True),
    # The decision's serial.
    sa.Column("decision", sa.BigInteger, nullable=False),
    sa.Column("redeemed", sa.Double, nullable=False),
    sa.Column("basket", sa.BigInteger, nullable=False),
    sa.Column("discount", sa.BigInteger, nullable=False),
    sa.Column("cancelled", sa.Double),
    sa.Index(
        "one_redemption",
        "decision",
        unique=True,
        sqlite_where=sa.text("cancelled IS NULL"),
        postgresql_where=sa.text("cancelled IS NULL"),
    ),
)
exclusions = sa.Table(
    "exclusions",
    metadata,
    sa.Column("key", sa.LargeBinary, primary_key=True),
    # 0 for all campaigns.
    sa.Column("campaign", sa.Integer, primary_key=True),
    # The hash of the id's loose spelling, by which a near miss is noticed.
    sa.Column("alike", sa.LargeBinary),
    sa.Index("exclusions_alike", "alike"),
)
# The keyed hashes of deleted users, so that training leaves them out of every log.
erased = sa.Table("erased", metadata, sa.Column("key", sa.LargeBinary, primary_key=True))
drift_blocks = sa.Table(
    "drift_blocks",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    # A part of the short window; else an hour of the long one.
    sa.Column("recent", sa.Boolean, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("users", sa.BigInteger, nullable=False),
    sa.Column("counts", sa.LargeBinary, nullable=False),
)
