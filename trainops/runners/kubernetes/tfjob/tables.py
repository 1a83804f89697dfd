"""The MaxCompute tables that a TFJob's commands name."""

import re
from collections.abc import Iterator
from contextlib import suppress

from common_io.address import TableAddress, parse
from common_io.config import Account
from trainops.config.document import Keys
from trainops.config.schema import texts
from trainops.errors import Finding, InputError
from trainops.runners.kubernetes.tfjob.file import REPLICAS, TFJobFile

# Up to where a shell or a flag would end it. A comma may go on to a partition's next key.
TABLE = re.compile(r"""(?i)odps://[^\s/]+/tables/(?:[^\s,;"'\\&|<>]|(?<==)'\w+'|,(?=\w+=))+""")


def tables_of(file: TFJobFile) -> dict[TableAddress, Keys]:
    """Those in commands and arguments, but for any that a variable completes."""
    tables: dict[TableAddress, Keys] = {}
    for keys, text in texts(file.at(REPLICAS), REPLICAS):
        for url in TABLE.findall(text) if {"command", "args"} & set(keys) else ():
            with suppress(ValueError):
                if "$" not in url:
                    tables.setdefault(parse(url)[0], keys)
    return tables


def check_tables(file: TFJobFile, account: Account) -> Iterator[Finding]:
    from trainops.data.maxcompute import sample

    for table, keys in tables_of(file).items():
        where = file.document.where(keys)
        try:
            if sample(account, table).row_count == 0:
                remedy = "Unless the job writes to it, check the partition."
                yield Finding(where, f"{table} is empty", remedy, "warning")
        except InputError as error:
            yield from (Finding(where, f"{f.where}: {f.problem}", f.remedy) for f in error.findings)
