"""TableReader and TableWriter, at the import path that the vendor's package uses."""

from common_io.reader import TableReader
from common_io.writer import TableWriter

__all__ = ["TableReader", "TableWriter"]
