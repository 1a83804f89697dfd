import os
from pathlib import Path

import pytest

from trainops.errors import InputError
from trainops.runners.kubernetes.tfjob import check_file, read_tfjob, refusals, tables_of

SOUND = """\
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: ctr
spec:
  runPolicy:
    cleanPodPolicy: Running
  tfReplicaSpecs:
    Chief: &replica
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.invalid/team/ctr:1
              args: [--epochs=3]
    PS: *replica
"""
CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ctr}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "tfjob.yml").write_bytes(text.encode(encoding))
        return read_tfjob(tmp_path / "tfjob.yml")

    return read


def findings(file):
    return list(check_file(file, "trainops"))


def line_of(finding):
    return int(finding.where.rpartition(":")[2])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_sound_tfjob_is_applied_as_typed_however_it_was_saved(read, encoding):
    text = f"# 点击率模型\n---\n{SOUND}---\n"
    file = read(text.replace("\n", "\r\n"), encoding)
    assert (findings(file), file.text) == ([], text)


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("org/v1", "org/v1beta2", 1, "Write `apiVersion: kubeflow.org/v1`"),
        ("kind: TFJob", "kind: TfJob", 2, "Write `kind: TFJob`"),
        ("name: ctr", "generateName: ctr-", 3, "metadata.name is missing"),
        ("name: ctr", "name: 1st.try", 4, "cannot name a replica's Service"),
        ("name: ctr", f"name: {'x' * 56}", 4, "it may have 55"),
        ("name: ctr", "name: ctr\n  namespace: kubeflow", 5, "the environment's is trainops"),
        ("  runPolicy:\n  ", "", 6, "Move it under spec.runPolicy"),
        ("Policy: Running", "Policy: running", 7, 'Did you mean "Running"?'),
        ("replicas: 1", "replicas: -1", 10, "is not a count"),
        ("Never", "Sometimes", 11, "It may be Never, OnFailure"),
        ("name: tensorflow", "name: main", 14, "has none named tensorflow"),
        ("/team/", "/<your namespace>/", 16, "placeholder <your namespace>"),
        ("PS:", "Wroker:", 18, 'Did you mean "Worker"?'),
        ("PS:", "Chief:", 18, "is set twice"),
    ],
)
def test_a_mistake_is_named_at_its_line(read, old, new, line, said):
    first = findings(read(SOUND.replace(old, new)))[0]
    assert (line_of(first), first.severity) == (line, "error")
    assert said in str(first)


def test_all_mistakes_are_reported_together(read):
    text = SOUND.replace("PS:", "Wroker:").replace("org/v1", "org/v2").replace("ctr:1", "<image>")
    assert {line_of(finding) for finding in findings(read(text))} == {1, 16, 18}


def test_an_evaluator_leaves_51_characters_for_the_name(read):
    text = SOUND.replace("PS:", "Evaluator:").replace("Running", "None")
    assert findings(read(text.replace("name: ctr", f"name: {'x' * 51}"))) == []
    assert findings(read(text.replace("name: ctr", f"name: {'x' * 52}"))) != []


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("Running", "None", "will run for ever"), ("PS:", "Evaluator:", "is killed by")],
)
def test_a_clean_policy_that_does_not_suit_the_roles_only_warns(read, old, new, said):
    (finding,) = findings(read(SOUND.replace(old, new)))
    assert (finding.severity, line_of(finding)) == ("warning", 18)
    assert said in finding.problem


@pytest.mark.parametrize("spec", ["", "7", "[a]", "{tfReplicaSpecs: [Chief]}"])
def test_a_spec_of_any_shape_gives_a_finding_and_no_traceback(read, spec):
    (finding,) = findings(read(f"{SOUND.partition('spec:')[0]}spec: {spec}"))
    assert "has no replicas" in finding.problem


def test_other_objects_may_share_the_file_and_lines_keep_their_numbers(read):
    (finding,) = findings(read(f"{CONFIG_MAP}---\n{SOUND.replace('PS:', 'SP:')}"))
    assert line_of(finding) == 22


@pytest.mark.parametrize(
    ("text", "said"),
    [("", "no TFJob"), (CONFIG_MAP, ":2: there is no"), (f"{SOUND}---\n{SOUND}", ":21: a second")],
)
def test_a_file_needs_exactly_one_tfjob(read, text, said):
    with pytest.raises(InputError, match=said):
        read(text)


@pytest.mark.parametrize(
    ("argument", "tables"),
    [
        ("--tables=odps://p/tables/a,odps://p/tables/b/ds=1", ["a", "b/ds=1"]),
        ("run --in 'odps://p/tables/a/ds=1,hr=2'; echo", ["a/ds=1/hr=2"]),
        ("odps://p/tables/a/ds='1'", ["a/ds=1"]),
        ("odps://p/tables/a/ds=$(DAY)", []),
    ],
)
def test_tables_are_found_in_arguments(read, argument, tables):
    found = tables_of(read(SOUND.replace("--epochs=3", f'"{argument}"')))
    assert list(map(str, found)) == [f"odps://p/tables/{table}" for table in tables]


def test_what_the_server_refuses_is_put_at_its_line_without_the_patch(read):
    file = read(SOUND.replace("args:", "arg:"))
    said = (
        'Error from server: error when applying patch:\n{"password": "hunter2"}\nfor: "STDIN": '
        'error when patching "STDIN": strict decoding error: '
        'unknown field "spec.tfReplicaSpecs.Chief.template.spec.containers[0].arg"'
    )
    (finding,) = refusals(file, said)
    assert line_of(finding) == 17
    assert "hunter2" not in str(finding)


@pytest.mark.skipif(not os.environ.get("TRAINOPS_REFERENCE"), reason="TRAINOPS_REFERENCE is unset")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("upstream_multi_worker", []),
        ("upstream_dist_mnist", ["will run for ever"]),
        ("upstream_mnist_with_summaries", ["namespace is kubeflow"]),
        ("kubeflow_examples_gpu", ["namespace is kubeflow", "<image-name>", "<BUCKET_NAME>"]),
    ],
)
def test_kubeflows_own_examples_get_only_the_findings_they_deserve(name, expected):
    file = read_tfjob(Path(os.environ["TRAINOPS_REFERENCE"], "tfjob", f"{name}.yaml"))
    for finding, said in zip(findings(file), expected, strict=True):
        assert said in finding.problem
