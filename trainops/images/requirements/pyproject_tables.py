"""The parts of pyproject.toml that are read. All else in it is ignored."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from trainops.images.access import file_url


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _name(name: str) -> str:
    if not re.fullmatch(r"(?ai)[a-z0-9]([\w.-]*[a-z0-9])?", name):
        raise ValueError("use ASCII letters and digits, with - _ or . between them")
    return name


Texts = Annotated[list[str], BeforeValidator(_listed)]


class Table(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))


class Project(Table):
    name: Annotated[str, AfterValidator(_name)] = "unnamed-project"
    version: str = "0"
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    scripts: dict[str, str] = {}
    entry_points: dict[str, dict[str, str]] = {}
    dynamic: list[str] = []

    def entry_points_text(self) -> str:
        groups = {"console_scripts": self.scripts, **self.entry_points}
        return "".join(
            f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in points.items())
            for group, points in groups.items()
            if points
        )


class Source(Table):
    git: str = ""
    tag: str = ""
    branch: str = ""
    rev: str = ""
    url: str = ""
    subdirectory: str = ""
    path: str = ""
    index: str = ""
    workspace: bool = False
    marker: str = ""
    extra: str = ""
    group: str = ""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.git, self.url, self.path, self.index, self.workspace))) != 1:
            raise ValueError("give one of git, url, path, index and workspace")
        return self

    def address(self) -> str:
        if self.path:
            return file_url(self.path)
        revision = self.rev or self.tag or self.branch
        git = self.git and f"git+{self.git.removeprefix('git+')}{revision and '@'}{revision}"
        return f"{git or self.url}{self.subdirectory and '#subdirectory='}{self.subdirectory}"


class Index(Table):
    url: str
    name: str = ""
    explicit: bool = False
    default: bool = False
    format: str = "simple"


class Workspace(Table):
    members: list[str] = []


class Uv(Table):
    package: bool | None = None
    sources: dict[str, Annotated[list[Source], BeforeValidator(_listed)]] = {}
    index: list[Index] = []
    index_url: str = ""
    extra_index_url: list[str] = []
    find_links: list[str] = []
    no_index: bool = False
    prerelease: str = ""
    constraint_dependencies: list[str] = []
    override_dependencies: list[str] = []
    workspace: Workspace = Workspace()


class Poetry(Table):
    dependencies: dict[str, Any] = {}


def _at(path: str) -> Any:
    return Field(default=[], validation_alias=AliasPath(*path.split("/")))


class Tools(Table):
    uv: Uv = Uv()
    poetry: Poetry = Poetry()
    setuptools_root: Texts = _at("setuptools/package-dir/")
    setuptools_where: Texts = _at("setuptools/packages/find/where")
    uv_root: Texts = _at("uv/build-backend/module-root")
    pdm_root: Texts = _at("pdm/build/package-dir")
    hatch_packages: Texts = _at("hatch/build/targets/wheel/packages")
    setuptools_files: Texts = _at("setuptools/dynamic/dependencies/file")


class PyProject(Table):
    project: Project | None = None
    tool: Tools = Tools()

    def import_roots(self) -> list[str]:
        """The folders that hold its packages, if a build backend is told of them."""
        tool = self.tool
        parents = [str(PurePosixPath(package).parent) for package in tool.hatch_packages]
        roots = [*tool.setuptools_root, *tool.setuptools_where, *tool.uv_root, *tool.pdm_root]
        return list(dict.fromkeys([*roots, *parents]))

    def dependency_files(self, folder: Path) -> list[str]:
        """The files from which a build backend may take the dependencies, besides setup.py."""
        patterns = ("pyproject.toml", "requirements*.txt", "requirements/*.txt")
        usual = (file.relative_to(folder) for each in patterns for file in folder.glob(each))
        return [*map(str, usual), *self.tool.setuptools_files]
