"""Past a limit, the refusal comes before the work. Any of these would else fill the memory."""

import gzip
import os

import pytest

from common_io import config as odps_config
from common_io.exception import ConfigError
from trainops.checks.files import check_job
from trainops.config.benchmark import load_benchmark
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.config.text import read_text
from trainops.data import table_file
from trainops.errors import InputError
from trainops.frameworks import prototext
from trainops.images import code
from trainops.runners.kubernetes.tfjob import read_tfjob
from trainops_files import limits
from trainops_paddle_v1.errors import Mistake
from trainops_paddle_v1.file_list import listed_files
from trainops_paddle_v1.model import Source

JOB = "framework: command\nentry: [train]\noutputs: [model]\n"
REFUSALS = (InputError, ConfigError, Mistake)
YAML_READERS = {
    "job.yml": lambda path: load_job(path.parent),
    "benchmark.yaml": load_benchmark,
    "tfjob.yaml": read_tfjob,
    "hosts.yml": lambda path: load_environment(path.parent),
    "group_vars/all.yml": lambda path: load_environment(path.parent.parent),
}
READERS = YAML_READERS | {
    "hosts.ini": load_environment,
    "odps_config.ini": odps_config.load,
    "train.list": lambda path: listed_files(Source(*[str(path)] * len(Source._fields))),
    "model.config": read_text,
}
LEVELS = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
BOMB = "{" + ", ".join(["a0: &a0 x", *LEVELS]) + "}"
TOO_BIG = {
    "aliases": BOMB,
    "an alias of itself": "a: &a [*a]",
    "a long text many times": f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 1000}]",
    "nesting": "a: " + "[" * 10_000 + "]" * 10_000,
    "nested lists": "- " * 10_000 + "a",
}


def place(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    return folder / name


def sparse(path, size=2**30):
    with path.open("wb") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize("kind", TOO_BIG)
def test_yaml_that_expands_without_end_is_refused(tmp_path, kind):
    (tmp_path / "job.yml").write_text(TOO_BIG[kind])
    with pytest.raises(InputError, match="expands to more than 100,000 values"):
        load_job(tmp_path)


@pytest.mark.parametrize("name", [*YAML_READERS, "hosts"])
def test_every_yaml_file_has_those_limits(tmp_path, name):
    (path := place(tmp_path, name)).write_text(BOMB)
    with pytest.raises(InputError, match=f"{name}:1: expands to more than"):
        READERS.get(name, load_environment)(path)


def test_so_has_a_value_on_the_command_line(tmp_path):
    (tmp_path / "job.yml").write_text(JOB)
    with pytest.raises(InputError, match=r"--set.*expands to more than"):
        load_job(tmp_path, [f"args={BOMB}"])


@pytest.mark.parametrize("name", READERS)
def test_a_huge_file_is_refused(tmp_path, name):
    with pytest.raises(REFUSALS, match="is larger than"):
        READERS[name](sparse(place(tmp_path, name)))


@pytest.mark.parametrize("name", [*READERS, "table.csv"])
def test_a_pipe_is_not_waited_for(tmp_path, name):
    os.mkfifo(path := place(tmp_path, name))
    with pytest.raises(REFUSALS, match="a pipe"):
        READERS.get(name, table_file.read)(path)


def test_a_pipe_that_is_written_to_is_read():
    source, sink = os.pipe()
    os.write(sink, b"a: 1\r\n")
    os.close(sink)
    assert read_text(f"/dev/fd/{source}") == "a: 1\n"
    os.close(source)


@pytest.mark.parametrize("name", ["job.yml", "odps_config.ini", "train.list", "table.csv"])
def test_a_folder_in_a_files_place_is_named(tmp_path, name):
    (tmp_path / name).mkdir()
    with pytest.raises(REFUSALS, match="is a folder"):
        READERS.get(name, table_file.read)(tmp_path / name)


@pytest.mark.parametrize(
    "line",
    [
        "replicas: {worker: 1000000000}",
        "resources: {gpu: 1000000000}",
        "resources: {cpu: 1000000000}",
        "retries: 1000000000",
        "max_time: 1000000000d",
    ],
)
def test_an_absurd_number_is_refused(tmp_path, line):
    (tmp_path / "job.yml").write_text(JOB + line)
    with pytest.raises(InputError, match="The limit is"):
        load_job(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [("hosts.ini", "[g]\nn[1:1000000000]\n"), ("hosts.yml", "g:\n  hosts: r[1:999]n[1:999]\n")],
)
def test_a_range_of_hosts_is_counted_before_it_is_expanded(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}:2: the range stands for more than"):
        load_environment(tmp_path)


def test_a_pipeline_config_cannot_nest_without_end():
    with pytest.raises(InputError, match="nested more than 50 deep"):
        prototext.parse("a {" * 10_000, "model.config")


@pytest.mark.parametrize(
    ("opening", "piece", "message"),
    [
        (b"a,b\n1,", b"x", ":2: the row is longer than"),
        (b'a,b\n1,"', b"x" * 1023 + b"\n", ":2: the row is longer than"),
        (b"a,b\n" + b"1,2\n" * 99, b"\0", ":101: the text holds a NUL"),
    ],
    ids=["line", "cell", "zeros"],
)
def test_a_row_without_end_is_refused(tmp_path, opening, piece, message):
    content = opening + piece * (limits.ROW_CHARACTERS // len(piece) + 1)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(content, 1))
    with pytest.raises(InputError, match=message):
        table_file.read(tmp_path / "t.csv.gz")


@pytest.fixture
def folder(tmp_path):
    """A job with a data set left in it."""
    (tmp_path / "ctr/raw/old").mkdir(parents=True)
    (tmp_path / "ctr/job.yml").write_text(JOB)
    sparse(tmp_path / "ctr/raw/old/clicks.bin")
    return tmp_path / "ctr"


def test_a_big_file_in_a_jobs_folder_is_named_and_nothing_is_copied(folder, tmp_path):
    [finding] = check_job(load_job(folder))
    assert finding.severity == "error"
    assert "holds 1,024 MiB" in finding.problem
    assert "100% of that is raw" in finding.problem
    with pytest.raises(InputError, match="max_code_size"):
        code.copy_code(load_job(folder), tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_so_are_many_small_files(folder):
    for number in range(30):
        (folder / f"raw/{number}.png").touch()
    [finding] = check_job(load_job(folder, ["max_code_files=20"]))
    assert "more than 20 files" in finding.problem
    assert finding.problem.endswith("is raw")


@pytest.mark.parametrize(
    ("ignored", "sets"),
    [("raw", []), ("raw\\old\\\r\n", []), ("", ["inputs.raw=raw"]), ("", ["max_code_size=2Gi"])],
)
def test_each_remedy_for_a_data_set_works(folder, ignored, sets):
    (folder / ".dockerignore").write_text(ignored)
    assert list(check_job(load_job(folder, sets))) == []


def test_a_file_can_be_taken_back_out_of_an_ignored_folder(folder):
    (folder / "raw/labels.txt").touch()
    (folder / ".dockerignore").write_text("raw\n!raw/labels.txt\n")
    assert "raw/labels.txt" in map(str, code.code_files(load_job(folder)))


def test_a_runs_own_copy_is_not_measured_again(folder, tmp_path):
    assert len(code.code_files(load_job(folder, home=tmp_path))) == 2


@pytest.mark.parametrize("task", ["check", "deploy", "build", "pack"])
def test_every_task_that_takes_a_job_notices_a_data_set(cli, folder, task):
    assert "100% of that is raw" in str(cli(task, "--job", str(folder), status=2))
