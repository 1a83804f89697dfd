"""Upload a file to a MaxCompute table."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from common_io.address import TableAddress
from common_io.config import Account
from common_io.exception import Reason, TableError
from common_io.remote import RemoteTable
from common_io.retry import RetryPolicy
from common_io.table import TableWriter
from trainops.config import dates, params
from trainops.data import partitioning, table_file
from trainops.data.csv_options import DETECTED, CsvOptions
from trainops.data.delimited import Warn, ignore
from trainops.data.maxcompute import QUICK_RETRY, reported
from trainops.errors import Finding, InputError, StageError, counted, listing

_UPLOAD_RETRY = RetryPolicy(silence=60, retrying=120)


@dataclass(frozen=True)
class Uploaded:
    rows: dict[TableAddress, int]  # for the table, or for each partition
    columns: dict[str, str]
    is_new_table: bool


def upload_file(
    account: Account,
    file: Path,
    address: TableAddress,
    *,
    append: bool = False,
    overwrite: bool = False,
    options: CsvOptions = DETECTED,
    partition_by: Sequence[str] = (),
    progress: Callable[[int, int], None] | None = None,
    warn: Warn = ignore,
) -> Uploaded:
    """Write a CSV or Parquet file's rows. Each partition gets all of its rows or none.

    A missing table or partition is created, but only once every value is known to fit.
    `progress` is told the rows sent so far, and the total.
    """
    _check_flags(address, append, overwrite, partition_by)
    for key, value in address.partition_values.items():
        if params.names_in(value) or dates.is_range(key, value):
            problem = f"{value} is taken as it is, for the name of one partition"
            remedy = "Only a job fills in dates and ranges. Write the date, or use --partition-by."
            warn(Finding(str(address), problem, remedy, "warning"))

    def partition(pairs: str) -> TableAddress:
        return address._replace(partition="/".join(filter(None, [address.partition, pairs])))

    # The file is read for its types, for its mistakes and for its rows, and is never held whole.
    def pieces(warn: Warn) -> Iterator[tuple[table_file.TableFile, partitioning.Groups]]:
        for piece in table_file.pieces(file, options, warn):
            yield partitioning.split(
                piece.without_partition(address.partition_values), partition_by
            )

    table = _described(account, partition("/".join(f"{key}=*" for key in partition_by)))
    may_hold_rows = append or overwrite
    present = _present(table, may_hold_rows) if table and not partition_by else []
    types = table.columns if table else table_file.infer_types((p for p, _ in pieces(warn)), warn)

    with tempfile.TemporaryFile() as scratch:
        spool, counts = partitioning.Spool(scratch), Counter[str]()
        for piece, groups in pieces(warn if table else ignore):
            rows = piece.writable(types)
            counts.update({key: len(each) for key, each in groups.items()})
            if partition_by:
                spool.add(rows, groups)
        if not counts.total():
            raise InputError.at(file, "the file has a header and no rows", "Export it again.")
        whole = (piece.typed(types) for piece, _ in pieces(ignore))
        parts = {partition(key): spool.read(key) if key else whole for key in sorted(counts)}
        if table and partition_by:
            present = _present(table, may_hold_rows, list(parts))

        with reported(StageError):
            if not table:
                RemoteTable(next(iter(parts)), account, _UPLOAD_RETRY).create(types)
            for target in sorted(each for each in parts.keys() - present if each.partition):
                RemoteTable(target, account, _UPLOAD_RETRY).describe().create_partition()
            total = counts.total()
            sent = _write(account, parts, overwrite, lambda n: progress and progress(n, total))
    return Uploaded(sent, dict(types), not table)


def _check_flags(address: TableAddress, append: bool, overwrite: bool, keys: Sequence[str]) -> None:
    if append and overwrite:
        raise InputError.at(address, "--append and --overwrite were both given", "Choose one.")
    for key, count in Counter([*address.partition_values, *keys]).items():
        if count > 1:
            remedy = "Name it once, either in the address or in --partition-by."
            raise InputError.at("--partition-by", f"the key {key} is named twice", remedy)


def _described(account: Account, address: TableAddress) -> RemoteTable | None:
    """The table, if it exists. Raises if the address has other partition keys."""
    with reported(InputError), _ignoring(Reason.TABLE):
        try:
            return RemoteTable(address, account, QUICK_RETRY).describe()
        except TableError as error:
            if error.reason is not Reason.PARTITION_KEYS:
                raise
            remedy = "Name each of the table's partition keys in the address or in --partition-by."
            raise InputError.at(address, error.problem, remedy) from None
    return None


def _present(
    table: RemoteTable, may_hold_rows: bool, partitions: Sequence[TableAddress] = ()
) -> list[TableAddress]:
    """Those of the partitions that exist. With none, the table's own address is looked at."""
    present, retry = [], _UPLOAD_RETRY if partitions else QUICK_RETRY
    with reported(InputError):
        # Counting takes a download session, of which the service allows few.
        listed = list(table.listed(partitions)) if partitions else [table.address]
        if partitions and may_hold_rows:
            return listed
        for target in listed:
            with _ignoring(Reason.PARTITION):
                remote = RemoteTable(target, table.account, retry)
                if (held := remote.describe().start_download().count) and not may_hold_rows:
                    remedy = "Add --append to add to them, or --overwrite to replace them."
                    raise InputError.at(target, f"already holds {counted(held, 'row')}", remedy)
                present.append(target)
    return present


def _write(
    account: Account,
    parts: Mapping[TableAddress, Iterable[pa.Table | pa.RecordBatch]],
    overwrite: bool,
    progress: Callable[[int], object],
) -> dict[TableAddress, int]:
    """Send every partition's rows, and only then commit them. Return how many each got."""
    writers, sent, total = {}, dict.fromkeys(parts, 0), 0
    for target, batches in parts.items():
        writers[target] = writer = TableWriter(
            str(target), overwrite=overwrite, account=account, patience=_UPLOAD_RETRY
        )
        for batch in batches:
            writer.write(list(zip(*(c.to_pylist() for c in batch.columns), strict=True)))
            sent[target] += batch.num_rows
            progress(total := total + batch.num_rows)
        writer.flush()
    for done, writer in enumerate(writers.values()):
        try:
            with reported(StageError):
                writer.close()
        except (StageError, KeyboardInterrupt) as error:
            if len(writers) == 1:
                raise
            raise StageError(
                *getattr(error, "findings", ()), _partly(list(writers), done)
            ) from None
    return sent


def _partly(targets: list[TableAddress], done: int) -> Finding:
    """What a failure leaves, when the service has no transaction over several partitions."""
    written = listing(each.partition for each in targets[:done])
    return Finding(
        str(targets[done]),
        f"the upload ended at this partition's commit. Written: {written}. "
        f"Not written: {listing(each.partition for each in targets[done + 1 :])}",
        "Upload again with --overwrite. If you were appending, look at this partition with "
        "table.head, and append only the rows that are missing.",
    )


@contextmanager
def _ignoring(reason: Reason) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        if error.reason is not reason:
            raise
