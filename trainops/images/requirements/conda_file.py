"""conda's environment.yml. Its packages come from conda-forge, whatever channels it names."""

import re
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from trainops.config.document import Document, Keys, parse_yaml
from trainops.errors import Finding, InputError, listing
from trainops.images.access import public
from trainops.images.lock import TORCH_FAMILY
from trainops.images.requirements import pip_file
from trainops.images.requirements.declared import Declared

SPEC = re.compile(
    r"(?:(?P<channel>\S+)::)?(?P<name>\w[\w.-]*) *"
    r"(?P<version>[=<>!~]* *[\d*][\w.*+!]*(?: *[,|] *[=<>!~]* *[\d*][\w.*+!]*)*)?"
    r"(?:[= ]+(?P<build>[\w.*+]+))?"
)
ON_PYPI = {conda: pypi for pypi, conda in TORCH_FAMILY.items()} | {"torch": "torch"}
# These choose torch's build, which follows from the job's resources.
BUILD_CHOICE = re.compile(
    r"pytorch-(cuda|mutex)|cpuonly|torchtriton|libtorch|cudatoolkit|cudnn|nccl|cuda(-.*)?"
    r"|lib(cublas|cufft|cufile|curand|cusolver|cusparse|npp|nvjitlink|nvjpeg)"
)


def read(declared: Declared, file: Path) -> None:
    document = parse_yaml(declared.text(file), declared.shown(file))
    declared.findings += document.findings
    data = document.data if isinstance(document.data, dict) else {}
    if not isinstance(items := data.get("dependencies"), list):
        remedy = "List the packages under `dependencies:`, each after a dash and a space."
        raise InputError.at(document.where(("dependencies",)), "has no dependencies", remedy)
    specs = {}
    for number, item in enumerate(items):
        keys = ("dependencies", number)
        with declared.collecting():
            if isinstance(item, dict) and item.keys() == {"pip"}:
                _read_pip(declared, document, (*keys, "pip"), item["pip"] or [], file.parent)
            elif item is not None:
                specs[_spec(item, document.where(keys))] = document.where(keys)
    listed = data.get("channels") or []
    channels = [*(listed if isinstance(listed, list) else [listed]), *(s["channel"] for s in specs)]
    others = {str(each) for each in channels if each} - {"nodefaults"}
    others = {public(each) for each in others if "conda-forge" not in each.split("/")}
    declared.has_conda_torch = any(_on_pypi(spec["name"]) for spec in specs)
    for spec, where in specs.items():
        with declared.collecting():
            _add(declared, spec, where, keeps_build=bool(listed) and not others)
    if others:
        problem = f"packages come from conda-forge, and not from {listing(sorted(others))}"
        remedy = "List only conda-forge under channels. Move what it lacks under `pip:`."
        declared.findings.append(Finding(document.where(("channels",)), problem, remedy, "warning"))
    if data.get("variables"):
        where, remedy = document.where(("variables",)), "Move them to `env` in job.yml."
        declared.findings.append(Finding(where, "variables are not set", remedy, "warning"))


def _read_pip(declared: Declared, document: Document, keys: Keys, lines: object, at: Path) -> None:
    if not isinstance(lines, list) or any(isinstance(line, dict | list) for line in lines):
        remedy = "Write each like `- numpy==1.26.4`, indented under `- pip:`."
        raise InputError.at(document.where(keys), "pip must be a list of requirements", remedy)
    for number, line in enumerate(lines):
        pip_file.read_line(declared, line or "", document.where((*keys, number)), at)


def _spec(item: object, where: str) -> re.Match[str]:
    if isinstance(item, str) and (spec := SPEC.fullmatch(item.strip())):
        return spec
    remedy = "Write it like numpy=1.26. URLs and pip's options go under `- pip:`."
    raise InputError.at(where, "the line is not a conda package", remedy)


def _on_pypi(name: str) -> str | None:
    return ON_PYPI.get(re.sub("-[cg]pu$", "", name.lower()))


def _add(declared: Declared, spec: re.Match[str], where: str, keeps_build: bool) -> None:
    """`keeps_build` is False where the file may be another channel's, whose builds differ."""
    name, version = spec["name"].lower(), (spec["version"] or "").replace(" ", "")
    if plain := re.fullmatch(r"=?(\d[\w.+!]*?)(\.?\*)?", version):
        version = f"{plain[1]}.*"  # To conda, =1.2 also means 1.2.3.
    if name == "python":
        declared.pythons.append((where, _specifier(version, where)))
    elif torch := _on_pypi(name):
        declared.requirements.append(f"{torch}{_specifier(version, where)}")
    elif not (declared.has_conda_torch and BUILD_CHOICE.fullmatch(name)):
        build = spec["build"] if keeps_build else None
        version = version.lstrip("=") if version in ("=*", "==*") else version
        declared.conda.append(" ".join(filter(None, [name, version or (build and "*"), build])))


def _specifier(version: str, where: str) -> SpecifierSet:
    """A conda version in pip's terms."""
    parts = [part for part in version.split(",") if part.strip("=*")]
    try:
        return SpecifierSet(",".join(re.sub(r"^=?(?=\d)", "==", part) for part in parts))
    except InvalidSpecifier:
        problem = f'"{version}" is not one version or range'
        raise InputError.at(where, problem, "Write it like =3.11 or >=3.10,<3.13.") from None
