"""What `check` finds in an old Paddle project, with no Paddle at hand."""

import shutil

import pytest

from tests.conftest import ROOT
from trainops.checks.files import check_job
from trainops.config.job import load_job

EXAMPLE = ROOT / "jobs/paddle-v1-mnist"
CONFIG, PROVIDER = "trainer_config.py", "data_provider.py"
BY_NAME = '{"pixel": dense_vector(784), "label": integer_value(10)}'


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = shutil.copytree(
        EXAMPLE, tmp_path / "job", ignore=shutil.ignore_patterns("*t.txt", "train.txt")
    )
    for name in ("train", "test"):
        (folder / f"data/{name}.txt").write_text("".join(f"{n};{'0 ' * 783}1;\n" for n in range(4)))
    monkeypatch.chdir(folder)
    return folder


def edit(project, file, old, new):
    text = (project / file).read_text()
    assert old in text
    (project / file).write_text(text.replace(old, new, 1))


def findings(project, *sets):
    return [str(finding).replace("\n ", "") for finding in check_job(load_job(project, sets))]


@pytest.mark.parametrize(
    ("file", "old", "new", "where", "fix"),
    [
        (PROVIDER, '.strip().rstrip(";")', "", f"{PROVIDER}:11", "rstrip(';')"),
        (CONFIG, 'obj="process"', 'obj="process", args={\n//\n}', f"{CONFIG}:5", "use #"),
        (CONFIG, 'obj="process"', "obj=process", f"{CONFIG}:4", "Write obj='process'"),
        (
            CONFIG,
            'get_config_arg("batch_size", int, 128)',
            "batch_size",
            f"{CONFIG}:8",
            "Give a number",
        ),
        (
            PROVIDER,
            BY_NAME,
            "[dense_vector(784), integer_value(10)]",
            f"{PROVIDER}:4",
            "Make both dicts",
        ),
        (CONFIG, 'name="pixel"', 'name="data"', f"{PROVIDER}:4", "data layers are data, label"),
        (PROVIDER, 'yield {"pixel"', 'yield {"data"', f"{PROVIDER}:4", "yields data, label"),
        (
            CONFIG,
            "classification_cost",
            "classfication_cost",
            f"{CONFIG}:19",
            '"classification_cost"?',
        ),
        (CONFIG, "outputs(", "output(", f"{CONFIG}:19", 'Did you mean "outputs"?'),
        (CONFIG, "outputs(", "(", CONFIG, "outputs() is never called"),
        (
            CONFIG,
            "fc_layer(input=first",
            "lstmemory(input=first",
            f"{CONFIG}:17",
            "lstmemory is not",
        ),
        (
            CONFIG,
            "size=32,",
            "size=32, layer_attr=1,",
            f"{CONFIG}:17",
            "fc_layer(layer_attr=...) is not",
        ),
        (CONFIG, "size=784", "size=780", f"{CONFIG}:14", "gives dense_vector(784)"),
        (
            PROVIDER,
            "cache=",
            "pool_size=5, cache=",
            f"{PROVIDER}:4",
            "provider(pool_size=...) is not",
        ),
        (
            PROVIDER,
            "for row in rows:",
            "print 'x'\n        for row in rows:",
            f"{PROVIDER}:10",
            "Python 3",
        ),
        ("test.list", "\n", "\n\ndata/gone.txt\n", "test.list:3", "data/gone.txt does not exist"),
        ("data/train.txt", "2;0 ", "2;", "data/train.txt:3", "pixel has 783 values, not 784"),
        ("data/test.txt", "3;", "10;", "data/test.txt:4", "label has 10, which is not"),
        ("data/test.txt", "0;", "\ufeff0;", f"{PROVIDER}:12", "byte-order mark"),
        ("job.yml", "log_period", "log_periode", "job.yml:5", 'Did you mean "log_period"?'),
    ],
)
def test_a_mistake_is_named_with_its_place_and_its_fix(project, file, old, new, where, fix):
    edit(project, file, old, new)

    first, *_ = findings(project)

    assert first.startswith(f"{where}: ")
    assert fix in first


def test_the_mistakes_of_a_config_come_together(project):
    edit(project, CONFIG, 'obj="process"', "obj=process, args={\n  //\n}")
    edit(project, CONFIG, "outputs(classification_cost", "output(classfication_cost")

    assert [text.split(": ")[0][-2:] for text in findings(project)] == [":4", ":5", "21", "21"]


def test_a_script_is_read_for_its_own_mistakes_and_for_its_config(project):
    script = ("entry=train.sh", "args=[]")
    edit(project, CONFIG, "outputs(", "output(")
    assert findings(project, *script)[0].startswith(f"{CONFIG}:19: ")

    edit(project, "train.sh", "--config=$config \\", "--cOnfig=$config \\ # 模型配置")

    backslash, flag = findings(project, *script)
    assert backslash.startswith("train.sh:5: the command ends at this backslash")
    assert (
        flag
        == 'train.sh:5: "--cOnfig" is not a supported flag of paddle train Did you mean "config"?'
    )


@pytest.mark.parametrize("framework", ["paddle", "paddle-v1"])
def test_a_file_that_hides_the_package_is_refused(project, framework):
    (project / "paddle.py").touch()

    assert findings(project, f"framework={framework}")[0].startswith("paddle.py:1: hides")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_list_from_windows_reads_like_a_clean_one(project, encoding):
    (project / "data/train.txt").rename(project / "data/训练 1.txt")
    (project / "train.list").write_bytes("data\\训练 1.txt \r\n\r\n".encode(encoding))

    assert findings(project) == []


def test_a_package_that_only_the_job_has_is_no_more_than_a_warning(project):
    edit(project, PROVIDER, "from paddle", "import only_in_the_job\nfrom paddle")

    (finding,) = findings(project)

    assert finding.startswith(f"{PROVIDER}:1: warning: ")


def test_an_unknown_name_counts_only_where_the_training_goes(project):
    branch = 'if get_config_arg("predict", bool, False):\n    outputs(maxid_layer(1))\nsettings('
    edit(project, CONFIG, "settings(", branch)
    edit(project, PROVIDER, "@provider", "def unused():\n    return xrange(3)\n@provider")

    (warning,) = findings(project)
    (error,) = findings(project, "args.config_args=predict=1")

    assert "warning: xrange is Python 2" in warning
    assert "warning" not in error
    assert "maxid_layer is not defined, or not supported" in error


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("job=test", "--job=test is not"),
        ("local=0", "--local is false"),
        ("saving_period=0", "1 or"),
    ],
)
def test_a_flag_that_cannot_be_obeyed_is_refused(project, flag, said):
    (finding,) = findings(project, f"args.{flag}")
    assert said in finding


@pytest.mark.parametrize(
    ("pixel", "layer", "said"),
    [
        ("integer_value_sequence(784)", "{}", "its input is a sequence"),
        ("dense_vector(784)", "embedding_layer({}, 8)", "not a word's number"),
        ("integer_value(784)", "pooling_layer(embedding_layer({}, 8))", "is not a sequence"),
    ],
)
def test_a_sequence_must_be_embedded_and_pooled(project, pixel, layer, said):
    data = 'data_layer(name="pixel", size=784)'
    edit(project, CONFIG, data, layer.format(data))
    edit(project, PROVIDER, "dense_vector(784)", pixel)
    (finding,) = findings(project)
    assert finding.startswith(CONFIG)
    assert said in finding
