"""The `prices:` section of a target."""

from iobench.base.section import Currency, Number, Section


class Prices(Section):
    """What the storage charges. A GB is 2^30 bytes, as providers bill it. What has no price is free."""

    currency: Currency | None = None
    date: str | None = None
    source: str | None = None
    per_gb_month: Number = 0.0
    per_1000_puts: Number = 0.0
    per_1000_gets: Number = 0.0
    per_1000_lists: Number | None = None
    per_1000_heads: Number | None = None
    per_1000_deletes: Number = 0.0
    per_gb_written: Number = 0.0
    per_gb_read: Number = 0.0
