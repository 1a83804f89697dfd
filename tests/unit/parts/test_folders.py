"""Folders, which are split as an archive."""

import io
import os
import subprocess
import tarfile

import pytest

from tests.unit.parts.helpers import DATA, contents, edit_index, flip, refusal, write
from trainops_parts.join import join, original
from trainops_parts.split import split


class TestFolders:
    @pytest.fixture
    def model(self, here):
        model = write(here / "模型", {"变量/data": DATA, "empty": b"", "run.sh": b"true"})
        (model / "assets").mkdir()
        (model / "run.sh").chmod(0o755)
        os.utime(model / "empty", (10**9, 10**9))
        (model / "weights").symlink_to("../model.bin")
        return model

    def test_a_folder_comes_back_with_the_content_of_its_links(self, here, model):
        split("模型/", 1000, "parts")
        assert original("parts") == ("模型", True)
        (here / "out").mkdir()
        join("parts", "out")
        assert contents(here / "out") == contents(model)
        assert not (here / "out/weights").is_symlink()
        assert os.access("out/run.sh", os.X_OK)
        assert not os.access("out/empty", os.X_OK)
        assert (here / "out/empty").stat().st_mtime == 10**9
        assert join("parts", "out").was_there
        flip(here / "out/变量/data")
        assert "exists" in refusal(join, "parts", "out")

    def test_tar_unpacks_the_parts(self, here, model):
        split("模型", 1000, "parts")
        subprocess.run("mkdir out && cat parts/part* | tar -xf - -C out", shell=True, check=True)
        assert contents(here / "out") == contents(model)

    @pytest.mark.parametrize(
        ("make", "said"),
        [
            (os.mkfifo, "neither a plain file"),
            (lambda path: path.symlink_to("gone"), "link to nothing"),
            (lambda path: path.symlink_to("."), "link to a folder that holds it"),
        ],
    )
    def test_what_cannot_be_packed_is_named(self, model, make, said):
        make(model / "odd")
        message = refusal(split, "模型", 1000, "parts")
        assert message.startswith("模型/odd: ")
        assert said in message

    def test_parts_cannot_go_into_the_folder_that_is_split(self, model):
        assert "is inside 模型" in refusal(split, "模型", 1000, "模型/parts")

    @pytest.mark.parametrize(
        ("name", "kind"),
        [
            ("../../../escaped", tarfile.REGTYPE),
            ("{here}/escaped", tarfile.REGTYPE),
            ("link", tarfile.SYMTYPE),
            ("link", tarfile.LNKTYPE),
            ("pipe", tarfile.FIFOTYPE),
            ("first", tarfile.REGTYPE),
            ("first/below", tarfile.REGTYPE),
        ],
    )
    def test_an_archive_makes_only_plain_files_inside_the_target(self, here, name, kind):
        member = tarfile.TarInfo(name.format(here=here))
        member.type, member.linkname = kind, str(here / "model.bin")
        with tarfile.open("odd.tar", "w") as archive:
            archive.addfile(tarfile.TarInfo("first"), io.BytesIO())
            archive.addfile(member, io.BytesIO())
        split("odd.tar", 4000, "parts")
        edit_index(here / "parts", lambda d: d.update(kind="folder"))
        assert f"archive is refused: {member.name!r}" in refusal(join, "parts", "out")
