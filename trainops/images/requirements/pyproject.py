"""pyproject.toml with uv's tables, and any other package whose source is part of the job."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from pydantic import ValidationError

from trainops.config import lookalikes
from trainops.config.document import dotted
from trainops.errors import InputError, did_you_mean
from trainops.images.access import SourceProject, file_url, public, split_url
from trainops.images.requirements.declared import (
    ARCHIVES,
    Declared,
    is_url,
    name_of,
    named,
    path_in,
)
from trainops.images.requirements.pyproject_tables import Index, PyProject, Source

NAME = "pyproject.toml"
SETUP_FILES = ("setup.py", "setup.cfg")
FROM_POETRY = "Use [project].dependencies, or name the file that `poetry export -o FILE` writes."
LOCAL = re.compile(
    r"(?:(?P<name>[\w.-]+) *(?:\[(?P<first>[^]]*)\])? *@ *)?"
    r"(?P<path>[^;[]+?)(?:\[(?P<extras>[^]]*)\])? *(?:;(?P<marker>.*))?"
)


def require(
    declared: Declared, line: str, where: str, bases: Sequence[Path], is_editable: bool = False
) -> None:
    """Add a requirement. If it is a path, it starts from the first of `bases` that has it."""
    local = None if is_url(split_url(line)[1]) else LOCAL.fullmatch(line)
    text = local["path"] if local else ""
    is_path = re.match(r"[.~/]|file:|[\w.-]+[/\\]", text) or text.endswith(ARCHIVES)
    if not local or "://" in text.removeprefix("file://") or not (is_path or is_editable):
        declared.requirements.append(declared.requirement(line, where))
        return
    paths = [Path(os.path.normpath(base / path_in(text))) for base in bases]
    extras = local["first"] or local["extras"] or ""
    if paths[0].name.endswith(ARCHIVES):
        path = next((each for each in paths if declared.place(each).is_file()), paths[0])
        name = local["name"] or (path.name.partition("-")[0] if path.suffix == ".whl" else "")
        start = f"{name}[{extras}] @ " if name else ""
        line = f"{start}{file_url(str(path))} ;{local['marker'] or ''}"
        declared.requirements.append(declared.requirement(line, where))
    else:
        path = next((each for each in paths if _is_project(declared, each)), paths[0])
        read(declared, path / NAME, where, re.findall(r"[\w.-]+", extras))


def read(
    declared: Declared,
    file: Path,
    where: str,
    extras: Sequence[str] = (),
    root: "_Reader | None" = None,
) -> None:
    """Add the project in the file's folder, with what it depends on. `root` is its workspace's."""
    folder = _inside_the_job(declared, file.parent, where)
    file = folder / (NAME if file.name in SETUP_FILES else file.name)
    wanted = tuple(sorted(map(canonicalize_name, extras)))
    if (folder, wanted) in declared.projects_read:
        return
    declared.projects_read.add((folder, wanted))
    if not (declared.place(file).is_file() or _is_project(declared, folder)):
        problem = f"{declared.shown(folder)} has no {NAME} or setup.py"
        raise InputError.at(where, problem, "Paths start from job.yml's folder.")
    tables = _tables(declared, file) if declared.place(file).exists() else PyProject()
    _Reader(declared, file, tables, root).read(wanted, where)


def _is_project(declared: Declared, folder: Path) -> bool:
    return any(declared.place(folder / name).is_file() for name in (NAME, *SETUP_FILES))


def _inside_the_job(declared: Declared, folder: Path, where: str) -> Path:
    inside = Path(os.path.relpath(declared.home / folder, declared.home))
    if inside.parts[:1] == ("..",):
        problem = f"{folder} is outside the job's folder, so it would not be copied with the code"
        remedy = "Link it into the job's folder, or build it with `uv build` and name the wheel."
        raise InputError.at(where, problem, remedy)
    return inside


def _tables(declared: Declared, file: Path) -> PyProject:
    try:
        return PyProject.model_validate(tomllib.loads(text := declared.text(file)))
    except tomllib.TOMLDecodeError as error:
        problem, remedy = f"is not valid TOML: {error}", "Fix that line."
        at = re.search(r"at line (\d+)", str(error))
        if at and (odd := lookalikes.first(text.split("\n")[int(at[1]) - 1])):
            remedy = f"There is {odd} on that line. {lookalikes.REMEDY}"
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{dotted(first['loc'])}: {first['msg'].removeprefix('Value error, ')}"
        remedy = "docs/train/packages.md shows the tables that are read."
    raise InputError.at(declared.shown(file), problem, remedy)


class _Reader:
    def __init__(
        self, declared: Declared, file: Path, tables: PyProject, root: Self | None
    ) -> None:
        self.root = root or self
        self.declared, self.tables, self.uv = declared, tables, tables.tool.uv
        self.folder, self.where = file.parent, declared.shown(file)
        self.name = canonicalize_name(tables.project.name) if tables.project else ""

    def read(self, extras: tuple[str, ...], where: str) -> None:
        declared, project = self.declared, self.tables.project
        if self.tables.tool.poetry.dependencies and not (project and project.dependencies):
            problem = "[tool.poetry.dependencies] is not supported"
            raise InputError.at(self.where, problem, FROM_POETRY)
        setup = [name for name in SETUP_FILES if declared.place(self.folder / name).is_file()]
        if not (project or setup):
            remedy = "List the packages under [project] as `dependencies`, or in requirements.txt."
            raise InputError.at(self.where, "has no [project] table", remedy)
        lists = {"dependencies", "optional-dependencies"} if extras else {"dependencies"}
        is_unread = not project or bool(lists & set(project.dynamic))
        if is_unread:  # Its backend will read them, from these files.
            for name in (*setup, *self.tables.dependency_files(declared.place(self.folder))):
                declared.file(self.folder / name, where)
        declared.file(self.folder, where, is_hashed=False)
        if self.uv.package is not False or is_unread:
            declared.access.projects.append(self._source_project(extras, is_unread))
        self._read_settings()
        for line in () if is_unread else self._dependencies(extras, where):
            with declared.collecting():
                self._require(line, extras)

    def _source_project(self, extras: tuple[str, ...], is_unread: bool) -> SourceProject:
        project = self.tables.project
        if not project or is_unread:
            return SourceProject(str(self.folder), extras, self.name, has_unread_dependencies=True)
        roots = self.tables.import_roots() or ["src", "."]  # A move between them changes no lock.
        return SourceProject(
            str(self.folder),
            extras,
            self.name,
            "" if "version" in project.dynamic else project.version,
            tuple(os.path.normpath(self.folder / root) for root in roots),
            project.entry_points_text(),
        )

    def _read_settings(self) -> None:
        declared, uv, where = self.declared, self.uv, self.where
        if self.tables.project and (limit := self.tables.project.requires_python):
            try:
                declared.pythons.append((where, SpecifierSet(limit)))
            except InvalidSpecifier:
                problem = f'requires-python is not a range of versions ("{limit}")'
                raise InputError.at(where, problem, 'Write it like ">=3.10".') from None
        declared.constraints += [declared.requirement(x, where) for x in uv.constraint_dependencies]
        declared.overrides += [declared.requirement(x, where) for x in uv.override_dependencies]
        options = [("--index-url", uv.index_url)] if uv.index_url else []
        for index in uv.index:
            kind = "--index-url" if index.default else "--extra-index-url"
            if index.format == "flat" or not index.explicit:
                kind = "--find-links" if index.format == "flat" else kind
                options.append((kind, self._url_of(index)))
        options += [("--extra-index-url", url) for url in uv.extra_index_url]
        options += [("--find-links", url) for url in uv.find_links]
        options += [("--no-index", "yes")] if uv.no_index else []
        options += [("--pre", "yes")] if uv.prerelease == "allow" else []
        for name, value in options:
            declared.option(name, value, where, self.folder)

    def _dependencies(self, extras: tuple[str, ...], where: str) -> Iterator[str]:
        """The project's dependencies and those of its extras, which may name one another."""
        assert self.tables.project is not None
        optional = self.tables.project.optional_dependencies
        groups = {str(canonicalize_name(name)): lines for name, lines in optional.items()}
        yield from self.tables.project.dependencies
        for extra in (pending := list(extras)):  # It grows meanwhile.
            if extra not in groups:
                remedy = f"{did_you_mean(extra, groups)}See [project.optional-dependencies]."
                raise InputError.at(where, f"{self.where} has no extra {extra}", remedy)
            for line in groups[extra]:
                if name_of(line) == self.name:
                    more = set(map(canonicalize_name, named(line, self.where).extras))
                    pending += sorted(more - set(pending))
                else:
                    yield line

    def _require(self, line: str, extras: tuple[str, ...]) -> None:
        sources = {canonicalize_name(name): each for name, each in self.uv.sources.items()}
        given = sources.get(canonicalize_name(name_of(line)), [])
        if not given and self.root is not self and "@" not in line:
            self.root._require(line, extras)  # A workspace's sources serve its members.
            return
        own = [s for s in given if not s.group and canonicalize_name(s.extra) in ("", *extras)]
        if not own or split_url(line)[1] or any(s.marker or s.index for s in own):
            require(self.declared, line, self.where, [self.folder])
        for source in () if split_url(line)[1] else own:
            self._require_from(named(line, self.where, is_from_index=False), source)

    def _require_from(self, requirement: Requirement, source: Source) -> None:
        marker = " and ".join(f"({each})" for each in (requirement.marker, source.marker) if each)
        start = f"{requirement.name}[{','.join(sorted(requirement.extras))}] @ "
        end = f" ; {marker}" if marker else ""
        if source.index:
            index = next((each for each in self.uv.index if each.name == source.index), None)
            if index is None:
                problem = f"the source of {requirement.name} is an unknown index, {source.index}"
                raise InputError.at(self.where, public(problem), "Add it as [[tool.uv.index]].")
            if index.format != "flat":
                key = str(named(f"{canonicalize_name(requirement.name)}{end}", self.where))
                url = self._url_of(index)
                self.declared.sources[key] = self.declared.address(url, self.where, self.folder)
        elif source.workspace:
            member = self.root._member(requirement.name)
            read(self.declared, member, self.where, sorted(requirement.extras), self.root)
        else:
            require(self.declared, f"{start}{source.address()}{end}", self.where, [self.folder])

    def _url_of(self, index: Index) -> str:
        """Its URL, with the variables that hold its login for uv, if they are set."""
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.name).upper()
        names = (f"{prefix}_USERNAME", f"{prefix}_PASSWORD")
        login = ":".join(f"${{{name}}}" if os.environ.get(name) else "" for name in names)
        is_open = login != ":" and "@" not in index.url
        return index.url.replace("://", f"://{login.rstrip(':')}@", 1) if is_open else index.url

    def _member(self, name: str) -> Path:
        top = self.declared.place(self.folder)
        for pattern in self.uv.workspace.members:
            for found in sorted(top.glob(f"{pattern.lstrip('/')}/{NAME}")):
                file = self.folder / found.relative_to(top)
                project = _tables(self.declared, file).project
                if project and canonicalize_name(project.name) == canonicalize_name(name):
                    return file
        if canonicalize_name(name) == self.name:
            return self.folder / NAME
        remedy = "List its folder in [tool.uv.workspace], or give its source as a path."
        raise InputError.at(self.where, f"{name} is not a member of this workspace", remedy)
