"""What `init --job` guesses. tests/integration/test_wheel.py trains with the result."""

import re
import textwrap

import pytest
import yaml

from tests.conftest import ROOT
from trainops.errors import InputError
from trainops.operations.first_job.writing import write_first_job

FINE_TUNE = {
    "train.py": """
        import argparse, os, torch
        from transformers import AutoModel, AutoTokenizer, Trainer
        parser = argparse.ArgumentParser()
        parser.add_argument("-m", "--model", default="distilbert/distilbert-base-uncased")
        parser.add_argument("--data", default="./data")
        parser.add_argument("--output_dir", required=True)
        args = parser.parse_args()
        AutoTokenizer.from_pretrained(args.model, token=os.environ.get("HF_TOKEN"))
        Trainer(AutoModel.from_pretrained(args.model)).train()
    """,
    "predict.py": "import transformers; print(transformers.pipeline('x', 'other/model'))",
    "tests/train.py": "model.fit()",
    "venv/pyvenv.cfg": "",
    "venv/train.py": "model.fit()",
    "requirements.txt": "transformers",
    "data/rows.csv": "",
}
# Each project's files, its job.yml apart from `gitignore`, and a part of each warning.
PROJECTS = {
    "fixed paths": (
        {
            "main.py": """
                import torch, helpers
                NAME = "gpt2"
                Auto.from_pretrained(NAME, revision="v1"), Auto.from_pretrained("results/best")
                TrainingArguments("./results"), torch.save(state, "last.pt")
                load_dataset("imdb")
            """,
            "helpers.py": "import yaml, os\ndef f(): SentenceTransformer('all-MiniLM-L6-v2')",
            ".python-version": "# Ours.\n3.12.4\n",
            "pyproject.toml": "[tool.ruff]",
        },
        {
            "framework": "pytorch",
            "entry": "main.py",
            "python": "3.12",
            "saves_to": ["last.pt", "results/"],
            "inputs": {
                "pretrained": "hf://gpt2@v1",
                "pretrained_2": "hf://sentence-transformers/all-MiniLM-L6-v2",
            },
        },
        ["imports yaml, and no file lists", "loads the data set imdb"],
    ),
    "a package": (
        {
            "src/ranker/__init__.py": "",
            "src/ranker/model.py": "import lightning",
            "src/ranker/fit.py": "from . import model\nHfArgumentParser(x)\nmodel.fit()",
            "requirements.txt": "lightning",
        },
        {
            "framework": "pytorch",
            "entry": ["-m", "ranker.fit"],
            "env": {"PYTHONPATH": "src:."},
            "requirements": "requirements.txt",
            "args": {"output_dir": "${output_dir}", "resume_from_checkpoint": "${checkpoint}"},
        },
        [],
    ),
    "the tutorials' ways to save": (
        {
            "train.py": """
                import torch
                parser.add_argument("epochs"), parser.add_argument("--resume-from", type=str)
                parser.add_argument("--resume", action="store_true")
                parser.add_argument("--out", default="runs")
                def main(rank, snapshot_path="snapshot.pt"):
                    torch.save(state, self.snapshot_path), torch.save(state, f"ckpts/e{rank}.pt")
                    torch.save(state, os.path.join(args.out, "a.pt")), torch.save(x, "data/x.pt")
                torch.multiprocessing.spawn(main, nprocs=2)
            """
        },
        {
            "framework": "pytorch",
            "entry": "train.py",
            "args": {"out": "${output_dir}", "resume-from": "${checkpoint}"},
            "saves_to": ["ckpts/", "snapshot.pt"],
            "processes": 1,
        },
        ["needs epochs"],
    ),
    "click and Keras": (
        {
            "tools/my train.py": """
                import click, os, lib.net
                @click.option("--save-path", default="out/net: 1.keras")
                @click.option("--steps", required=True)
                def main(): os.environ["MY_API_KEY"], os.getenv("OTHER_TOKEN")
                main()
            """,
            "lib/net.py": "from tensorflow import keras",
            "tools/requirements.txt": "click",
            ".python-version": "my-pyenv-name",
        },
        {
            "framework": "tensorflow",
            "entry": "tools/my train.py",
            "env": {"PYTHONPATH": "."},
            "requirements": "tools/requirements.txt",
            "args": {"save-path": "${output_dir}/net: 1.keras"},
            "secrets": ["MY_API_KEY"],
        },
        ["needs MY_API_KEY, which this shell lacks", "may read OTHER_TOKEN", "needs --steps"],
    ),
    "not Python 3": (
        {"train.py": "print 'old'"},
        {"framework": "command", "entry": ["python", "train.py"], "outputs": ["*"]},
        ["has no flag", "cannot be parsed"],
    ),
}


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return write_first_job(folder)


def test_the_manual_shows_what_a_fine_tune_gets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_own_value")
    page = (ROOT / "docs/train/own-script.md").read_text()
    (shown,) = re.findall(r"(?s)```yaml title=guessed\n(.*?)```", page)
    made = written(tmp_path, FINE_TUNE)
    assert shown in made.path.read_text()
    assert made.warnings == []


@pytest.mark.parametrize(("files", "keys", "warnings"), PROJECTS.values(), ids=PROJECTS)
def test_a_project_gets_its_keys_and_warnings(tmp_path, files, keys, warnings):
    made = written(tmp_path, files)
    gitignore = {} if keys["framework"] == "pytorch" else {"gitignore": True}
    assert yaml.safe_load(made.path.read_text()) == keys | gitignore
    assert len(made.warnings) == len(warnings), made.warnings
    assert all(part in w.problem for part, w in zip(warnings, made.warnings, strict=True))


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"train.py": "", "job.yaml": "mine"}, "job.yaml: is there already"),
        ({"notes.ipynb": "{}", "setup.py": "setup()"}, "holds no Python script"),
    ],
)
def test_nothing_is_written_over_a_job_or_for_no_script(tmp_path, files, problem):
    with pytest.raises(InputError, match=problem):
        written(tmp_path, files)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
