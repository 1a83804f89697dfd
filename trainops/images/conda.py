"""Programs from conda-forge, through rattler."""

import asyncio
import re
import shutil
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import rattler
from rattler.exceptions import SolverError
from rattler.package_streaming import download_to_path

from trainops import paths
from trainops.config.checksums import sha256
from trainops.errors import InputError, StageError
from trainops.images.lock import CondaPackage
from trainops.images.mirrors import channel, without_logins

T = TypeVar("T")

# Solved for old hosts such as CentOS 7, not for the machine that happens to make the lock.
HOST_FEATURES = {"__unix": "0", "__linux": "3.10", "__glibc": "2.17", "__osx": "11.0"}
# A job's packages ask as much of a host as its wheels do.
PACKAGE_FEATURES = {"__glibc": "2.28"}
REMEDY = "Check the network, or name a mirror in .condarc or CONDA_CHANNEL_ALIAS."
SPECS_REMEDY = (
    "Allow other versions, or move the package under `pip:`. `conda env export --from-history` "
    "lists only the packages that you asked for."
)


def solve(specs: list[str], platform: str) -> list[CondaPackage]:
    return _packages(_solve(specs, platform, HOST_FEATURES))


def solve_environment(
    python: str, specs: Sequence[str], platform: str
) -> tuple[list[CondaPackage], list[CondaPackage]]:
    """Solve a Python with other packages. Return the Python with what it needs, and the rest."""
    features = HOST_FEATURES | (PACKAGE_FEATURES if specs else {})
    records = _solve([f"python {python}.*", *specs], platform, features)
    rest = {record.name.normalized: record for record in records}
    interpreter = [rest.pop("python")]
    for record in interpreter:  # It grows meanwhile.
        interpreter += [rest.pop(name) for name in map(name_in, record.depends) if name in rest]
    return _packages(interpreter), _packages(rest.values())


def name_in(spec: str) -> str:
    return re.split(r"[^\w.-]", spec)[0].lower()


def _solve(
    specs: list[str], platform: str, host_features: dict[str, str]
) -> list[rattler.RepoDataRecord]:
    features = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in host_features.items()
    ]

    async def solving(base: str, client: rattler.Client) -> list[rattler.RepoDataRecord]:
        return await rattler.solve(
            [rattler.Channel(base)],
            specs,
            gateway=rattler.Gateway(cache_dir=paths.cache() / "conda" / "index", client=client),
            platforms=[rattler.Subdir(platform), "noarch"],
            virtual_packages=features,
        )

    try:
        return _on_first_that_works(solving, "cannot be read")
    except SolverError as error:
        problem = f"has no {', '.join(specs)} for {platform}"
        if len(specs) > 1:
            problem = f"cannot provide the packages for {platform}: {_conflict(error)}"
            raise InputError.at("conda-forge", problem, SPECS_REMEDY) from error
        raise InputError.at("conda-forge", problem, "Choose another version.") from error


def _conflict(error: SolverError) -> str:
    return " ".join(re.sub("[└├─│]", " ", str(error)).split())[:800]


def _packages(records: Iterable[rattler.RepoDataRecord]) -> list[CondaPackage]:
    packages = (
        CondaPackage(subdir=r.subdir, file=r.file_name, sha256=(r.sha256 or b"").hex())
        for r in records
    )
    return sorted(packages, key=lambda package: package.file)


def install(
    packages: Sequence[CondaPackage],
    prefix: Path,
    used_at: str | None = None,
    source: Path | None = None,
) -> None:
    """Install packages without an index: each is fetched by name, verified and cached.

    `source` is a folder that `download` filled.
    """

    async def installing(base: str, client: rattler.Client) -> None:
        await rattler.install(
            [_record(package, base) for package in packages],
            prefix,
            cache_dir=paths.cache() / "conda" / "packages",
            show_progress=False,
            client=client,
            alternative_target_prefix=used_at,
        )
        if used_at:  # It names this machine's paths and its mirror, perhaps with a token.
            shutil.rmtree(prefix / "conda-meta")

    routes = [(source.as_uri(), rattler.Client())] if source else None
    _on_first_that_works(installing, "installing failed", routes)


def download(packages: Sequence[CondaPackage], folder: Path) -> None:
    """Download each package to `folder`/<subdir>/<file>."""

    async def fetch(base: str, client: rattler.Client, package: CondaPackage) -> None:
        name = f"{package.subdir}/{package.file}"
        (folder / package.subdir).mkdir(parents=True, exist_ok=True)
        if base.startswith("file:"):
            shutil.copyfile(Path(unquote(urlsplit(base).path), name), folder / name)
        else:
            await download_to_path(client, f"{base}/{name}", folder / name)
        if sha256(folder / name) != package.sha256:
            raise ValueError(f"{name} does not match its checksum in the lock")

    async def fetch_all(base: str, client: rattler.Client) -> None:
        await asyncio.gather(*(fetch(base, client, package) for package in packages))

    _on_first_that_works(fetch_all, "downloading failed")


def _on_first_that_works(
    work: Callable[[str, rattler.Client], Coroutine[Any, Any, T]],
    failure: str,
    routes: Iterable[tuple[str, rattler.Client]] | None = None,
) -> T:
    causes = []
    for base, client in routes or channel.routes():
        try:
            return asyncio.run(work(base, client))
        except SolverError:
            raise
        except Exception as error:  # rattler's errors share no base class.
            causes.append(without_logins(" ".join(str(error).split())))
    raise StageError.at("conda-forge", f"{failure}: {'; '.join(causes)}", REMEDY)


def _record(package: CondaPackage, base: str) -> rattler.RepoDataRecord:
    name, version, build = package.stem.rsplit("-", 2)
    record = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        build_number=0,
        subdir=package.subdir,
        sha256=bytes.fromhex(package.sha256),
    )
    url = f"{base}/{package.subdir}/{package.file}"
    return rattler.RepoDataRecord(record, package.file, url, base)
