"""A TFJob that the user wrote. Its schema has no enums, so most mistakes pass it, and then hang."""

from trainops.runners.kubernetes.tfjob.file import TFJobFile, read_tfjob
from trainops.runners.kubernetes.tfjob.in_cluster import RESOURCE, check_in_cluster, refusals
from trainops.runners.kubernetes.tfjob.rules import check_file
from trainops.runners.kubernetes.tfjob.tables import check_tables, tables_of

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
