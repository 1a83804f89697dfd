"""Check each input table by reading a row from it, the way the job will."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from common_io.address import TableAddress
from common_io.config import Account
from trainops.config.job import Job
from trainops.data.maxcompute import sample
from trainops.errors import Finding, InputError
from trainops.frameworks import framework_of


def check_tables(job: Job, account: Account) -> list[Finding]:
    tables = [(name, table) for name, item in job.inputs.items() for table in item.tables]
    with ThreadPoolExecutor(max_workers=16) as pool:
        results = pool.map(lambda pair: _check_table(job, account, *pair), tables)
        return [finding for findings in results for finding in findings]


def _check_table(job: Job, account: Account, name: str, table: TableAddress) -> list[Finding]:
    where = job.where("inputs", name)
    try:
        found = sample(account, table)
    except InputError as error:
        return [Finding(where, f"{f.where}: {f.problem}", f.remedy) for f in error.findings]
    return judge_table(job, name, table, found.columns, found.row_count)


def judge_table(
    job: Job, name: str, table: TableAddress, columns: Mapping[str, str], rows: int
) -> list[Finding]:
    where = job.where("inputs", name)
    findings = framework_of(job).check_table(job, name, columns)
    remedy = "Check that the job which fills it has finished, and that the partition is right."
    if rows == 0:
        findings.append(Finding(where, f"{table} is empty", remedy))
    elif rows < job.min_rows(name):
        problem = f"{table} has {rows:,} rows, below min_rows ({job.min_rows(name):,})"
        findings.append(Finding(where, problem, remedy))
    return findings
