"""A bundle that carries jobs, used with empty caches and no network."""

import gzip
import io
import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from importlib.metadata import Distribution
from types import SimpleNamespace

import pytest

from tests.conftest import ROOT
from trainops.checks.bundle import check_carried
from trainops.config.bundle import Bundle
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.images import bundle_source, docker_archive, oci, wheel_files
from trainops.images.builder import Builder
from trainops.images.lock import this_platform
from trainops.images.oci import Blob
from trainops.operations.bundling import BundleRequest, build_bundle, check_bundle
from trainops.progress import Progress
from trainops.provision import facts, job_needs

pytestmark = pytest.mark.slow

# This release of termcolor has no wheel, so one is built.
FILES = {
    "job.yml": "framework: command\npython: '3.7'\nrequirements: requirements.txt\n"
    "entry: [python, train.py]\n",
    "requirements.txt": "six==1.16.0\ntermcolor==1.1.0\n",
    "train.py": "import six, termcolor\nprint('trained with', six.__version__, termcolor.VERSION)",
}
# All that is on the site's PATH.
TOOLS = "sh env uname dirname sha256sum sed tar ls mkdir touch rm cp chmod ln tail ip"
ALONE = ["unshare", "--net", "--map-root-user"]
PYTHON_TAR = f"toolkit/{this_platform()}/python.tar"


def local():
    return Cluster(load_environment(ROOT / "inventory/local"))


def cluster_with(tmp_path, **settings):
    variables = {f"trainops_{name}": value for name, value in settings.items()}
    (tmp_path / "site.yml").write_text(json.dumps({"all": {"vars": variables}}))
    return Cluster(load_environment(tmp_path / "site.yml"))


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    (folder / "tiny").mkdir()
    for name, text in FILES.items():
        (folder / "tiny" / name).write_text(text)
    request = BundleRequest(out=str(folder / "a bundle"), jobs=[str(folder / "tiny")])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAINOPS_HOME", str(folder / "home"))
        build_bundle(local(), Progress(), request)
    yield SimpleNamespace(job=folder / "tiny", bundle=folder / "a bundle")
    shutil.rmtree(folder)


@pytest.fixture
def carried(packed, tmp_path, monkeypatch):
    """A copy that a test may damage, by replacing files."""
    monkeypatch.setenv("TRAINOPS_HOME", str(tmp_path / "home"))
    yield shutil.copytree(packed.bundle, tmp_path / "carried", copy_function=os.link)
    shutil.rmtree(tmp_path)


def spoil(file):
    size = file.stat().st_size
    file.unlink()
    with file.open("wb") as spoilt:
        spoilt.truncate(size)


def install(bundle, prefix):
    return subprocess.run(["sh", bundle / "install.sh", prefix], capture_output=True, text=True)


def test_a_machine_with_no_python_and_no_network_installs_and_trains(packed, tmp_path):
    if not shutil.which("ip") or subprocess.run([*ALONE, "true"]).returncode:
        pytest.skip("needs iproute2 and network namespaces")
    (tmp_path / "path").mkdir()
    for tool in TOOLS.split():
        (tmp_path / "path" / tool).symlink_to(shutil.which(tool))
    script = """
        ip link set lo up
        sh "$0/install.sh"
        PATH=~/.local/share/trainops/bin:$PATH
        trainops init work
        cd work
        trainops bundle --job "$1" --out "$0" --check
        trainops deploy --job "$1" --set trainops_bundle="$0"
        trainops logs last
        echo "trainops_bundle: $0" >> inventory/local/group_vars/all.yml
        trainops artifact.push "$1/train.py" s3://scratch/
    """
    empty = ["env", "-i", f"HOME={tmp_path / 'home'}", f"PATH={tmp_path / 'path'}"]
    command = [*ALONE, *empty, "sh", "-ec", script, packed.bundle, packed.job]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "trained with 1.16.0 (1, 1, 0)" in done.stdout
    shutil.rmtree(tmp_path / "home")  # A gigabyte.


def test_the_installer_touches_nothing_when_a_file_is_damaged(carried, tmp_path):
    spoil(carried / "toolkit/trainops.whl")
    done = install(carried, tmp_path / "prefix")
    assert done.returncode == 2
    assert "trainops.whl: does not match its checksum" in done.stderr
    assert not (tmp_path / "prefix").exists()


def test_the_installer_leaves_a_folder_of_other_files_alone(carried, tmp_path):
    (tmp_path / "prefix/bin").mkdir(parents=True)
    (tmp_path / "prefix/bin/mine").touch()
    assert "holds other files" in install(carried, tmp_path / "prefix").stderr
    assert (tmp_path / "prefix/bin/mine").exists()


def test_damage_is_found_and_mended(packed, carried):
    [archive] = carried.glob("python/*/3.7-*.tar")
    spoil(archive)
    (carried / "install.sh").unlink()
    request = BundleRequest(out=str(carried), jobs=[str(packed.job)])
    assert len(check_bundle(local(), Progress(), request).findings) == 2
    made = build_bundle(local(), Progress(), request).made
    assert made == ["install.sh", str(archive.relative_to(carried))]
    assert Bundle(carried).verify() == []


def test_the_toolkit_comes_without_the_tools_for_working_on_it(packed):
    with tarfile.open(packed.bundle / PYTHON_TAR) as tar:
        names = {name.removeprefix("wheels/").split("-")[0] for name in tar.getnames()}
    assert {"ansible", "uv"} <= names
    assert not {"mypy", "ruff"} & names


@pytest.mark.parametrize("task", ["check", "deploy"])
def test_a_job_that_is_not_carried_is_refused_by_name(packed, cli, task):
    said = cli(task, "--job", "mnist", "--set", f"trainops_bundle={packed.bundle}", status=2).stderr
    assert "lacks the Python and packages of job mnist" in said
    assert f"bundle --env inventory/local --job jobs/mnist --out '{packed.bundle}'" in said


def test_a_bundle_for_hosts_alone_refuses_no_job(tmp_path):
    old = cluster_with(tmp_path, bundle=str(ROOT / "tests/fixtures/format-1/bundle"))
    assert check_carried(load_job(ROOT / "jobs/mnist"), old.environment, False) == []


def test_other_hosts_get_their_own_python_and_this_machine_one_to_install_with(tmp_path):
    bases = {"cpu": "images.invalid/debian:12"}
    cluster = cluster_with(tmp_path, runner="kubernetes", platform="linux/amd64", base_images=bases)
    job, on_arm = load_job(ROOT / "jobs/easyrec"), facts.Facts([{}], {"arm64"})
    theirs, ours, base = job_needs.of_jobs(cluster, on_arm, [job], True)
    assert theirs.path.startswith("python/linux-64/3.7-")
    assert ours.path.startswith("python/linux-aarch64/3.7-for-")
    assert base.path == bundle_source.base_image_path(bases["cpu"], "amd64")


def test_an_image_is_built_from_the_bundle_alone(packed, carried, tmp_path, monkeypatch):
    for name in ("TRAINOPS_CACHE", "TRAINOPS_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    for name in ("PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    base = f"images.invalid/debian@sha256:{'ab' * 32}"
    cluster = cluster_with(
        tmp_path,
        runner="kubernetes",
        registry="127.0.0.1:9/team",
        docker_host=f"unix://{tmp_path}/none",
        bundle=str(carried),
        base_images={"cpu": base},
    )
    job = load_job(packed.job)
    assert (
        check_carried(job, cluster.environment, True)[0].problem == f"lacks the base image {base}"
    )

    def pull(cluster, image, architecture, target):
        config = {"os": "linux", "architecture": architecture, "rootfs": {"diff_ids": ["its own"]}}
        image_of = oci.Image(Blob.of("", oci.as_json(config)), (Blob.of("", b"a layer"),))
        target.write_bytes(b"".join(docker_archive.write({image.reference: image_of})))
        return {"reference": image.reference}

    monkeypatch.setattr(job_needs.image_archives, "make", pull)
    *_, need = job_needs.of_jobs(cluster, facts.Facts([{}], set()), [job], True)
    Bundle(carried).add(need)

    with Builder(job, cluster, None, print) as builder:
        builder.build()
    first, *own = builder.layout.image(builder.code.tag, "linux/amd64").layers
    assert gzip.decompress(b"".join(first.chunks())) == b"a layer"
    names = set()
    for layer in own:
        with tarfile.open(fileobj=io.BytesIO(b"".join(layer.chunks()))) as tar:
            names |= {name.removeprefix("opt/trainops/python/") for name in tar.getnames()}
    assert {"bin/python", "lib/python3.7/site-packages/termcolor.py", "data/train.py"} <= names


def test_a_built_package_keeps_its_scripts_and_data(tmp_path):
    files = {
        "tool.py": "",
        "../../../bin/run": "#!/gone/bin/python3.7\nmain()",
        "../../../bin/made": "",
        "../../../share/a,b.txt": "",
        "Tool-1.dist-info/METADATA": "Name: Tool\nVersion: 1\n",
        "Tool-1.dist-info/WHEEL": "Tag: py2-none-any\nTag: py3-none-any\n",
        "Tool-1.dist-info/entry_points.txt": "[console_scripts]\nmade = tool:main\n",
    }
    files["Tool-1.dist-info/RECORD"] = "".join(f'"{name}",,\n' for name in files)
    library = tmp_path / "lib/python3.7/site-packages"
    for name, text in files.items():
        (library / name).resolve().parent.mkdir(parents=True, exist_ok=True)
        (library / name).write_text(text)
    built = Distribution.at(library / "Tool-1.dist-info")
    wheel_files.repack(built, wheel_files.installed_files(built), tmp_path / "wheel")
    assert wheel_files.name_of(built) == "tool-1-py2.py3-none-any.whl"
    with zipfile.ZipFile(tmp_path / "wheel") as wheel:
        assert wheel.read("tool-1.data/scripts/run") == b"#!python\nmain()"
        others = [name for name in wheel.namelist() if ".dist-info" not in name]
    assert others == ["tool-1.data/data/share/a,b.txt", "tool-1.data/scripts/run", "tool.py"]


def test_a_base_image_that_only_the_site_can_reach_is_left_to_it(packed, carried, tmp_path):
    registry = "127.0.0.1:9/team"
    cluster = cluster_with(
        tmp_path, registry=registry, docker=True, base_images={"cpu": f"{registry}/debian:12"}
    )
    request, progress = BundleRequest(out=str(carried), jobs=[str(packed.job)]), Progress()
    progress.warn = (warnings := []).append
    assert build_bundle(cluster, progress, request).made == []
    assert "its base images are left out" in warnings[-1].problem
    assert check_bundle(cluster, progress, request).findings == []
