"""Finding runs. Beside a cluster's, an environment may have some on its hosts: benchmarks do."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from trainops import paths
from trainops.config.environment import Environment
from trainops.config.pool import Pool
from trainops.errors import Finding, TrainopsError
from trainops.runners import Runner, open_runner
from trainops.runs.record import Record


def remember_hosts(environment: Environment) -> None:
    """From now on, `runs` and `last` look on the hosts too."""
    _marker(environment).parent.mkdir(parents=True, exist_ok=True)
    _marker(environment).touch()


@contextmanager
def open_run(environment: Environment, reference: str) -> Iterator[tuple[Runner, Record]]:
    found: list[tuple[Runner, Record]] = []
    errors: list[TrainopsError] = []
    with ExitStack() as stack:
        for kind in _kinds(environment, is_thorough=reference != "last"):
            if not found or reference == "last":
                try:
                    runner = stack.enter_context(open_runner(environment, kind))
                    found.append((runner, runner.store.find(reference)))
                except TrainopsError as error:
                    errors.append(error)
        if not found:
            raise errors[0]
        yield max(found, key=lambda pair: pair[1].created)


def list_runs(
    environment: Environment, job: str | None, limit: int
) -> tuple[list[Record], list[Finding]]:
    """Newest first, and what could not be read."""
    records: list[Record] = []
    findings: list[Finding] = []
    kinds, errors = _kinds(environment, is_thorough=False), []
    for kind in kinds:
        try:
            with open_runner(environment, kind) as runner:
                records += [_observed(runner, each) for each in runner.store.records(job, limit)]
                findings += runner.store.unreadable
        except TrainopsError as error:
            errors.append(error)
    if len(errors) == len(kinds):
        raise errors[0]
    records.sort(key=lambda record: record.created, reverse=True)
    return records[: limit or None], findings + [f for error in errors for f in error.findings]


def _observed(runner: Runner, record: Record) -> Record:
    """One host that is down does not hide the runs of the others."""
    if not record.hosts:
        return runner.observe(record)
    with suppress(TrainopsError):
        return runner.observe(record)
    record.reason = f"{record.hosts[0]} cannot be reached, so its state may be out of date"
    return record


def _kinds(environment: Environment, is_thorough: bool) -> list[str]:
    own = environment.settings.trainops_runner
    looks_further = _marker(environment).exists() or (is_thorough and Pool(environment).prepared)
    return [own, "hosts"] if own == "kubernetes" and looks_further else [own]


def _marker(environment: Environment) -> Path:
    return paths.home() / environment.name / "runs-on-hosts"
