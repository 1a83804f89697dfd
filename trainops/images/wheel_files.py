"""Writing wheels. The same files give the same bytes, with no build backend."""

import base64
import hashlib
import io
import os
import re
import zipfile
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import Distribution
from pathlib import Path

LEFT_BY_INSTALLERS = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_*.json")


def pack(stem: str, files: Mapping[str, bytes], programs: Collection[str] = ()) -> bytes:
    """Return a wheel's bytes. `stem` is NAME-VERSION, and `programs` are made executable."""
    record = f"{stem}.dist-info/RECORD"
    listed = lines(*(_recorded(*file) for file in files.items()), f"{record},,")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in {**files, record: listed}.items():
            entry = zipfile.ZipInfo(name)  # Dated 1980, and stored: zlibs compress differently.
            entry.external_attr = (0o100755 if name in programs else 0o100644) << 16
            archive.writestr(entry, data)
    return content.getvalue()


def write_empty(
    name: str,
    version: str,
    requires: Iterable[str],
    folder: Path,
    others: Mapping[str, bytes] | None = None,
    entry_points: str = "",
) -> Path:
    """Write a wheel with no code, for a package whose files are elsewhere."""
    stem = f"{name.replace('-', '_')}-{version}"
    about = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    extras = sorted(set(re.findall(r"extra *== *['\"]([\w.-]+)", "\n".join(about))))
    about += [f"Provides-Extra: {extra}" for extra in extras]
    files = {
        **(others or {}),
        f"{stem}.dist-info/entry_points.txt": entry_points.encode(),
        f"{stem}.dist-info/METADATA": lines("Metadata-Version: 2.1", *about),
        f"{stem}.dist-info/WHEEL": lines("Wheel-Version: 1.0", "Root-Is-Purelib: true"),
    }
    (target := folder / f"{stem}-py3-none-any.whl").write_bytes(pack(stem, files))
    return target


def repack(distribution: Distribution, paths: Mapping[str, Path], target: Path) -> None:
    """Write the wheel that holds these files of an installed distribution."""
    stem, files = stem_of(distribution), {name: path.read_bytes() for name, path in paths.items()}
    for name in (name for name in files if name.startswith(f"{stem}.data/scripts/")):
        files[name] = re.sub(rb"\A#!.*python.*", b"#!python", files[name])
    programs = {name for name, path in paths.items() if os.access(path, os.X_OK)}
    target.write_bytes(pack(stem, dict(sorted(files.items())), programs))


def installed_files(distribution: Distribution) -> dict[str, Path]:
    """A distribution's installed files, by their names in the wheel that they came from."""
    stem, found = stem_of(distribution), {}
    generated = {f"bin/{point.name}" for point in distribution.entry_points}
    for file in distribution.files or ():
        path, (top, *rest) = Path(file.locate()), file.parts
        outside = "/".join(part for part in file.parts if part != "..")
        if "__pycache__" in file.parts or (top == ".." and outside in generated):
            continue
        if top.endswith(".dist-info"):
            if not any(map(file.match, LEFT_BY_INSTALLERS)):
                found["/".join([f"{stem}.dist-info", *rest])] = path
        elif top != "..":
            found[file.as_posix()] = path
        elif outside.startswith("bin/"):
            found[f"{stem}.data/scripts/{outside.removeprefix('bin/')}"] = path
        else:
            found[f"{stem}.data/data/{outside}"] = path
    return found


def stem_of(distribution: Distribution) -> str:
    return f"{re.sub(r'[-_.]+', '_', distribution.name).lower()}-{distribution.version}"


def name_of(distribution: Distribution) -> str:
    """The file name of the distribution's wheel."""
    tags = re.findall(r"^Tag: (\S+)-(\S+)-(\S+)", distribution.read_text("WHEEL") or "", re.M)
    joined = (".".join(sorted(set(part))) for part in zip(*tags, strict=True))
    return "-".join([stem_of(distribution), *joined]) + ".whl"


def lines(*texts: str) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


def _recorded(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    quoted = '"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name
    return f"{quoted},sha256={digest},{len(data)}"
