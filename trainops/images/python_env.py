"""Python environments, cached by what is in them."""

import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from trainops import paths
from trainops.config.job import Job
from trainops.errors import InputError
from trainops.images import bytecode, packages, projects
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import (
    FILE_NAME,
    Lock,
    Pins,
    Wanted,
    read_lock,
    this_platform,
)
from trainops.images.wanted import wanted_by
from trainops_supervisor import folder, usage

READY = ".trainops-ready"


def python_for(pins: Pins, source: BundleSource | None = None, run_dir: str | None = None) -> Path:
    """The interpreter of an environment with exactly these pins, built if there is none yet.

    `clean` leaves it alone while this command lasts, and while the run's folder does.
    """
    prefix = prefix_for(pins)
    usage.use(f"{prefix}{usage.SUFFIX}", run_dir)
    if not is_built(pins):
        with FileLock(prefix.with_suffix(".lock")):
            if not is_built(pins):  # Another deploy may have built it while we waited.
                _build(pins, prefix, source)
    if not prefix.with_suffix(".json").exists():  # For `as_built`.
        with suppress(OSError):  # The cache may be read-only.
            folder.write(str(prefix.with_suffix(".json")), pins.model_dump())
    return prefix / "bin" / "python"


def is_built(pins: Pins) -> bool:
    return all((prefix_for(pins) / name).exists() for name in (READY, "bin/python"))


def make_lock(wanted: Wanted, platforms: Iterable[str]) -> Lock:
    from trainops.images import conda
    from trainops.images.resolve import pins_for

    spec = [f"python {wanted.python}.*"]
    bare = python_for(Pins(conda=conda.solve(spec, this_platform()), packages=[]))
    pins = {name: pins_for(wanted, name, bare) for name in platforms}
    return Lock(wanted=wanted, platforms={name: as_built(each) for name, each in pins.items()})


def as_built(pins: Pins) -> Pins:
    """The pins of a built environment that differs only by more hashes, or else these pins.

    An index does not always list the same files for a version, and that needs no second build.
    """
    for path in sorted(prefix_for(pins).parent.glob("*.json")):
        with suppress(OSError, ValueError):
            built = Pins.model_validate_json(path.read_bytes())
            is_same = (built.all_conda, built.projects) == (pins.all_conda, pins.projects) and all(
                (old.requirement, old.index) == (new.requirement, new.index)
                and set(old.sha256) >= set(new.sha256)
                for old, new in zip(built.packages, pins.packages, strict=True)
            )
            if is_same and is_built(built) and not is_built(pins):
                return built
    return pins


def cached_lock(wanted: Wanted, platform: str) -> Lock:
    """The lock for a job with no job.lock. It is cached, so later runs need no network."""
    lock = _cached(wanted, platform, lambda: make_lock(wanted, [platform]))
    return lock.with_access(wanted.access)


def cached_interpreter(version: str, platform: str) -> Lock:
    """The lock of a Python with no packages."""
    wanted = Wanted(python=version, requirements=[])

    def solve() -> Lock:
        from trainops.images import conda

        pins = Pins(conda=conda.solve([f"python {version}.*"], platform), packages=[])
        return Lock(wanted=wanted, platforms={platform: pins})

    return _cached(wanted, platform, solve)


def own_lock(job: Job, platform: str) -> Lock | None:
    """The job's job.lock, if it fits. Preflight has already rejected an outdated one."""
    own = read_lock(job.folder / FILE_NAME)
    if own and own.fits(wanted := wanted_by(job)) and platform in own.platforms:
        return own.with_access(wanted.access)
    return None


def lock_for(job: Job, platform: str, source: BundleSource | None = None) -> Lock:
    own = own_lock(job, platform)
    if source is None:
        return own or cached_lock(wanted_by(job), platform)
    lock = own or source.lock(wanted_by(job), platform)
    if lock is None or not source.find(lock.platforms[platform]):
        raise source.lacks_job(job, platform)
    return lock


def known_lock(job: Job, platform: str, source: BundleSource | None) -> Lock | None:
    """As `lock_for`, but None where that would have to solve one."""
    wanted = wanted_by(job)
    if source:
        return own_lock(job, platform) or source.lock(wanted, platform)
    with suppress(InputError):
        return own_lock(job, platform) or read_lock(_cache_file(wanted, platform))
    return None


def locked_versions(job: Job, platform: str, source: BundleSource | None = None) -> dict[str, str]:
    """`Pins.versions` of the job, with no network. Empty if it has not been resolved yet."""
    lock = known_lock(job, platform, source)
    return lock.platforms[platform].versions() if lock else {}


def tool_python(lock: Lock, source: BundleSource | None = None) -> Path:
    """A local Python of the lock's version, to build packages and compile bytecode."""
    here, version = this_platform(), lock.wanted.python
    if here in lock.platforms:
        found: Lock | None = lock
    elif source:
        found = source.lock(Wanted(python=version, requirements=[]), here)
    else:
        found = cached_interpreter(version, here)
    if found is None:
        assert source is not None
        raise source.lacks(f"Python {version} for this machine, which is {here}")
    return python_for(found.platforms[here].interpreter, source)


def install_for_image(
    lock: Lock, platform: str, context: Path, used_at: str, source: BundleSource | None = None
) -> None:
    """Write python/ and packages/ for any platform, with no trace of this machine in them."""
    pins, target, python = lock.platforms[platform], context / "packages", tool_python(lock, source)
    target.mkdir()
    options = (f"--prefix={target}", packages.platform_option(platform), "--no-installer-metadata")
    _install(pins, context / "python", used_at, source, python, *options)
    own = re.escape(bytes(python))
    # uv starts a script through sh if the interpreter's path is long or has a space.
    shebang = rb"\A#!(%s|/bin/sh\n'''exec' .*\n' ''')" % own
    for script in filter(Path.is_file, target.glob("bin/*")):
        _replace(script, shebang, f"#!{used_at}/bin/python".encode())
    for record in target.glob("lib/*/site-packages/*.dist-info/RECORD"):
        _replace(record, rb"(?m)(?<=^\.\./\.\./\.\./bin/)([^,]*),.*$", rb"\1,,")


def _replace(file: Path, pattern: bytes, replacement: bytes) -> None:
    text, mode = file.read_bytes(), file.stat().st_mode
    file.unlink()  # It may be a link into uv's cache.
    file.write_bytes(re.sub(pattern, replacement, text))
    file.chmod(mode)


def prefix_for(pins: Pins) -> Path:
    return paths.cache() / "envs" / pins.digest()[:24]


def _cache_file(wanted: Wanted, platform: str) -> Path:
    return paths.cache() / "locks" / f"{wanted.digest()[:32]}-{platform}.json"


def _cached(wanted: Wanted, platform: str, make: Callable[[], Lock]) -> Lock:
    path = _cache_file(wanted, platform)
    with FileLock(path.with_suffix(".lock")):
        with suppress(InputError):  # A damaged entry is made again.
            if lock := read_lock(path):
                return lock
        lock = make()
        lock.write(path)
    return lock


def _build(pins: Pins, prefix: Path, source: BundleSource | None) -> None:
    # Built in place, since the prefix is written into its files. The marker comes last.
    shutil.rmtree(prefix, ignore_errors=True)
    _install(pins, prefix, None, source, prefix / "bin" / "python")
    bytecode.compile_in_place(prefix / "bin" / "python", prefix)
    (prefix / READY).touch()


def _install(
    pins: Pins,
    prefix: Path,
    used_at: str | None,
    source: BundleSource | None,
    python: Path,
    *options: str,
) -> None:
    from trainops.images import conda

    if source is None:
        conda.install(pins.all_conda, prefix, used_at)
        packages.install(pins, python, *options)
    else:
        with source.unpacked(pins) as unpacked:
            conda.install(pins.all_conda, prefix, used_at, unpacked / "conda")
            packages.install_from(unpacked, pins.packages, python, *options)
    projects.install(pins.projects, python, *options)
