"""A TFJob that the user wrote. Its schema has no enums, so most mistakes pass it, and then hang."""

from trainops.checks.tfjob.file import TFJobFile, read_tfjob
from trainops.checks.tfjob.in_cluster import RESOURCE, check_in_cluster, refusals
from trainops.checks.tfjob.rules import check_file
from trainops.checks.tfjob.tables import check_tables, tables_of

__all__ = [
    "RESOURCE",
    "TFJobFile",
    "check_file",
    "check_in_cluster",
    "check_tables",
    "read_tfjob",
    "refusals",
    "tables_of",
]
