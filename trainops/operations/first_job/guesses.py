"""Guesses job.yml's keys, each with its reason. What cannot be guessed becomes a warning."""

import ast
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trainops.config.hub_address import HubAddress
from trainops.config.schema import Mistake
from trainops.config.text import read_text
from trainops.config.values import python_version
from trainops.errors import Finding, InputError, listing
from trainops.operations.first_job.scripts import Flag, Project, Script, argument, keyword
from trainops.paths import shown
from trainops.runs.redaction import is_secret_name

FRAMEWORKS = {
    "pytorch": ("torch", "lightning", "pytorch_lightning", "accelerate", "torchvision", "trl"),
    "tensorflow": ("tensorflow", "keras"),
    "paddle": ("paddle",),
}
USUALLY_PYTORCH = ("transformers", "sentence_transformers", "diffusers", "timm", "peft")
INCLUDED = {"pytorch": {"torch", "numpy"}, "tensorflow": {"tensorflow", "keras", "numpy"}}
REQUIREMENTS = (
    *("requirements.txt", "pyproject.toml", "environment.yml", "environment.yaml"),
    *("requirements/train.txt", "requirements/base.txt", "requirements.in", "setup.py"),
)
OUTPUT_FLAGS = (
    r"out(put)?s?(_?(dir|folder|path|file))?",
    r"(save|export|results?|work)_?(dir|folder|path|to)|save|default_root_dir",
    r"(model|checkpoint|ckpt)s?_?(dir|folder)",
)
RESUME_FLAG = re.compile(r"resume(_from)?(_(checkpoint|ckpt))?(_path)?")
DATA_FLAG = re.compile(r".*(data|train|valid|eval|test|input|images|corpus).*")
# Each call's argument that names a place to save in, or a model to load: its position and keywords.
SAVES = {
    "TrainingArguments": (0, "output_dir"),
    "Seq2SeqTrainingArguments": (0, "output_dir"),
    "SFTConfig": (0, "output_dir"),
    "save_pretrained": (0, "save_directory"),
    "save_model": (0, "output_dir"),
    "ModelCheckpoint": (0, "dirpath"),
    "save": (1, "f"),
    "save_file": (1, "filename"),
}
TRAINER_PARSERS = ("HfArgumentParser", "TrlParser")
LOADS = {
    "from_pretrained": (0, "pretrained_model_name_or_path"),
    "pipeline": (1, "model"),
    "SentenceTransformer": (0, "model_name_or_path"),
    "snapshot_download": (0, "repo_id"),
    "hf_hub_download": (0, "repo_id"),
}


@dataclass(frozen=True)
class Guess:
    key: str
    """Such as `entry`, or `args.output_dir`."""
    value: str | int | list[str]
    why: str


class Guesser:
    def __init__(self, folder: Path) -> None:
        self.folder, self.project = folder, Project(folder)
        self.warnings: list[Finding] = []
        if not (entries := self.project.entries()):
            remedy = "Name the folder of your code. docs/train/jobs.md shows other kinds of job."
            raise InputError.at(shown(folder), "holds no Python script", remedy)
        self.entry, *self._others = entries
        self.used = self.project.used_by(self.entry)
        self.packages = {
            name.partition(".")[0]
            for script in self.used
            for name in script.imports
            if name[0] != "." and not any(self.project.find(name, script))
        } - sys.stdlib_module_names
        self.flags = [flag for script in self.used for flag in script.flags]
        known = [(f, name) for f, names in FRAMEWORKS.items() for name in names]
        known += [("pytorch", name) for name in USUALLY_PYTORCH]
        found = (pair for pair in known if pair[1] in self.packages)
        self.framework, sign = next(found, ("command", "no framework that trainops knows"))
        self._why = f"it imports {sign}"

    def guesses(self) -> list[Guess]:
        entry = list(self._entry())  # It may change the framework.
        found = [Guess("framework", self.framework, self._why), *entry]
        found += [*self._requirements(), *self._python(), *self._output(), *self._data()]
        found += [*self._models(), *self._secrets()]
        if self.framework == "pytorch":
            found += [*self._processes(), *self._resume()]
        else:
            found.append(Guess("gitignore", True, "what git ignores is not copied as code"))
        given = {guess.key for guess in found}
        lacking = [f.name for f in self.flags if f.is_required and _key(f) not in given]
        if lacking:
            remedy = "Give each a value under args in job.yml."
            if not all(name.startswith("-") for name in lacking):
                remedy += " For values with no flag, args is a list, as in [10, --lr, 0.1]."
            self._warn(f"needs {listing(lacking)}", remedy)
        if self.entry.path in self.project.unreadable:
            self._warn("cannot be parsed, so little is known of it", "Check each key of job.yml.")
        return found

    def _entry(self) -> Iterator[Guess]:
        path = self.entry.path
        others = [str(each.path) for each in self._others[:3] if each.is_runnable]
        why = f"likelier than {listing(others, 'or')}" if others else "the only script"
        is_in_src = any(script.path.parts[0] == "src" for script in self.used)
        # As a file, it would find only the modules that are beside it.
        is_apart = any(not script.path.is_relative_to(path.parent) for script in self.used)
        words = [str(path)]
        if any(name[0] == "." for name in self.entry.imports) or path.stem == "__main__":
            parts = path.with_suffix("").parts[path.parts[0] == "src" :]
            words, is_apart = ["-m", ".".join(parts).removesuffix(".__main__")], is_in_src
            if self.framework != "pytorch":
                self.framework, self._why = "command", "it is run as a module"
        elif (self.folder / path.parent / "__init__.py").exists() and path.parent != Path():
            is_apart = True
        if self.framework == "command":
            words = ["python", *words]
        yield Guess("entry", words if len(words) > 1 else words[0], why)
        if is_apart:
            tops = "src:." if is_in_src else "."
            yield Guess("env.PYTHONPATH", tops, "where the modules that it imports are")

    def _requirements(self) -> Iterator[Guess]:
        for folder in dict.fromkeys([self.entry.path.parent, Path()]):
            for path in (folder / name for name in REQUIREMENTS):
                if _lists_packages(self.folder / path) and not self.project.not_code.has_file(path):
                    yield Guess("requirements", str(path), "it lists the packages")
                    return
        if lacking := sorted(self.packages - INCLUDED.get(self.framework, {self.framework})):
            remedy = "List their packages in requirements.txt, and name it as `requirements`."
            self._warn(f"imports {listing(lacking)}, and no file lists any packages", remedy)

    def _python(self) -> Iterator[Guess]:
        """A version in pyproject.toml or environment.yml needs no key."""
        if (file := self.folder / ".python-version").is_file():
            with suppress(Mistake, InputError, StopIteration):
                lines = (
                    line for line in read_text(file).split("\n") if line.strip()[:1] not in "#"
                )
                minor = python_version(next(lines)).split(".")[:2]
                yield Guess("python", ".".join(minor), "from .python-version")

    def _output(self) -> Iterator[Guess]:
        named = (f for name in OUTPUT_FLAGS for f in self.flags if re.fullmatch(name, f.key))
        flag = next((each for each in named if each.name.startswith("-")), None)
        if not flag and self._calls(*TRAINER_PARSERS):
            flag = Flag("--output_dir", None, True)
        default = Path(flag.default or "") if flag else Path()
        if flag:
            file = f"/{default.name}" if default.suffix[1:2].isalpha() else ""
            yield Guess(_key(flag), "${output_dir}" + file, "where it saves")
        is_told = flag or any("TRAINOPS_OUTPUT_DIR" in dict(s.variables()) for s in self.used)
        replaced = {f"{top}{end}" for top in default.parts[:1] for end in ("", "/")}
        saved = [path for path in self._saved_paths() if path not in replaced]
        if self.framework == "pytorch" and saved:
            yield Guess("saves_to", saved, "where it saves, in its working folder")
        elif not is_told:
            remedy = 'Pass "${output_dir}" under args, or have it save in $TRAINOPS_OUTPUT_DIR.'
            if self.framework == "pytorch":
                remedy += " If its path is fixed, name that under `saves_to`."
            self._warn("has no flag that is known to say where it saves", remedy)
        if self.framework == "command":
            yield Guess("outputs", ["*"], "any file counts as its model")

    def _saved_paths(self) -> list[str]:
        found = set()
        for name, (position, word) in SAVES.items():
            for script, call in ((s, call) for s in self.used for call in s.calls(name)):
                path = Path(os.path.normpath(script.place(argument(call, position, word)) or "."))
                if path.parts and not (path.is_absolute() or path.parts[0] in ("..", "~")):
                    is_file = position == 1 and len(path.parts) == 1
                    found.add(str(path) if is_file else f"{path.parts[0]}/")
        # Such a path becomes a link, so it cannot be one that holds code or is trainops' own.
        kept = {"data/", "output/", *(f"{script.path.parts[0]}/" for script in self.used)}
        return sorted(found - kept)

    def _processes(self) -> Iterator[Guess]:
        if any(keyword(call, "nprocs") for call in self._calls("spawn", "start_processes")):
            yield Guess("processes", 1, "it starts its own ranks")

    def _resume(self) -> Iterator[Guess]:
        """Without it, a retry would start from the beginning."""
        flags = [f for f in self.flags if f.name.startswith("--") and f.takes_text]
        if self._calls(*TRAINER_PARSERS):
            flags.append(Flag("--resume_from_checkpoint", None, False))
        if flag := next((f for f in flags if RESUME_FLAG.fullmatch(f.key)), None):
            yield Guess(_key(flag), "${checkpoint}", "where a retry goes on from")

    def _calls(self, *names: str) -> list[ast.Call]:
        return [call for script in self.used for call in script.calls(*names)]

    def _data(self) -> Iterator[Guess]:
        for flag in self.flags:
            path = Path(os.path.normpath(flag.default or "."))
            is_data = DATA_FLAG.fullmatch(flag.key) and flag.name.startswith("-") and path != Path()
            is_output = any(re.fullmatch(name, flag.key) for name in OUTPUT_FLAGS)
            has_code = any(script.path.is_relative_to(path) for script in self.used)
            if is_data and not (is_output or has_code) and os.path.exists(self.folder / path):  # noqa: PTH110
                yield Guess(f"inputs.{flag.key}", str(path), f"the default of {flag.name}")
                yield Guess(_key(flag), f"${{inputs.{flag.key}}}", "where that input is staged")

    def _models(self) -> Iterator[Guess]:
        addresses = dict(pair for script in self.used for pair in self._loaded(script))
        for number, (address, path) in enumerate(addresses.items(), start=1):
            name = "pretrained" if number == 1 else f"pretrained_{number}"
            yield Guess(f"inputs.{name}", str(address), f"{path} loads it")
        for script in self.used:
            for call in script.calls("load_dataset"):
                name = script.text(argument(call, 0, "path")) or ""
                if name and name not in ("csv", "json", "parquet", "text", "imagefolder", "arrow"):
                    remedy = "Add an input such as hf://datasets/OWNER/NAME, and load its folder."
                    self._warn(f"loads the data set {name}, which needs the hub", remedy)

    def _loaded(self, script: Script) -> Iterator[tuple[HubAddress, Path]]:
        saved = [path.rstrip("/") for path in self._saved_paths()]
        for function, (position, word) in LOADS.items():
            for call in script.calls(function):
                name = script.text(argument(call, position, word)) or ""
                top = name.partition("/")[0]
                # A name with no owner, such as gpt2 or t5-small, could also be a folder's.
                if top in saved or os.path.exists(self.folder / top) or name.isalpha():  # noqa: PTH110
                    continue
                if function == "SentenceTransformer" and "/" not in name:
                    name = f"sentence-transformers/{name}"
                kind = "datasets/" if script.text(keyword(call, "repo_type")) == "dataset" else ""
                revision = script.text(keyword(call, "revision")) or "main"
                with suppress(Mistake):
                    yield HubAddress.parse(f"hf://{kind}{name}@{revision}"), script.path

    def _secrets(self) -> Iterator[Guess]:
        read = [pair for script in self.used for pair in script.variables()]
        read += [("WANDB_API_KEY", False)] if "wandb" in self.packages else []
        secret = {name for name, _ in read if is_secret_name(name) and name.isidentifier()}
        needed = {name for name, is_needed in read if is_needed} | os.environ.keys()
        if names := sorted(secret & needed):
            yield Guess("secrets", names, "it reads them")
        for name in sorted(secret - os.environ.keys()):
            if name in needed:
                self._warn(f"needs {name}, which this shell lacks", "Export it before you deploy.")
            else:
                remedy = "If it needs that, export it, and name it under `secrets` in job.yml."
                self._warn(f"may read {name}, which this shell lacks", remedy)

    def _warn(self, problem: str, remedy: str) -> None:
        where = shown(self.folder / self.entry.path)
        self.warnings.append(Finding(where, problem, remedy, "warning"))


def _key(flag: Flag) -> str:
    return f"args.{flag.name.removeprefix('--')}"


def _lists_packages(file: Path) -> bool:
    """A pyproject.toml may only hold tools' settings."""
    if file.name != "pyproject.toml" or not file.is_file():
        return file.is_file()
    with suppress(tomllib.TOMLDecodeError, InputError):
        project = tomllib.loads(read_text(file)).get("project")
        return isinstance(project, dict) and bool({"dependencies", "dynamic"} & project.keys())
    return False
