"""Users' tables, read into cells and rebuilt for their models."""

from unbraid.tables.table import Table, read_table

__all__ = ["Table", "read_table"]
