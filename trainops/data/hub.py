"""Asks a Hugging Face hub, through huggingface_hub, which reads HF_ENDPOINT and HF_HUB_*."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.utils.tqdm import disable_progress_bars

from trainops.config.checksums import sha256
from trainops.config.hub_address import COMMIT, HubAddress
from trainops.data import hub_files
from trainops.errors import InputError, StageError

SECONDS = 30


class Unreachable(InputError):
    """The hub gave no answer, so nothing is known of the repository."""


@dataclass(frozen=True)
class Listing:
    commit: str
    files: dict[str, str | None]
    """The chosen files, each with its SHA-256 if the hub states one."""


@dataclass(frozen=True)
class Repository:
    address: HubAddress
    where: str
    """The place in job.yml that errors name."""
    preferred_format: str
    token: str | None = None
    """With none, the client takes the one that `hf auth login` saved."""

    def listing(self, revision: str) -> Listing:
        """Return the commit that a revision names, once it is known that its files can be read."""
        address, api = self.address, huggingface_hub.HfApi(token=self.token)
        with self._explaining(revision):
            info = api.repo_info(
                address.repository,
                repo_type=address.kind,
                revision=revision,
                files_metadata=True,
                timeout=SECONDS,
            )
            listed = getattr(info, "siblings", None) or ()
            sums = {file.rfilename: file.lfs.sha256 if file.lfs else None for file in listed}
            names = hub_files.choose(address, sums, self.preferred_format)
            if getattr(info, "gated", False):  # Anybody may list such a repository.
                api.auth_check(address.repository, repo_type=address.kind)
        if not COMMIT.fullmatch(info.sha or "") or any(map(_leads_outside, names)):
            raise self._error("the hub's list of its files is damaged", "Check HF_ENDPOINT.")
        if not names:
            problem = "has no file that matches" if address.files else "has no files"
            raise self._error(problem, f"It has {', '.join(sorted(sums)[:10]) or 'none'}.")
        return Listing(str(info.sha), {name: sums[name] for name in names})

    def download(self, commit: str, folder: Path, tell: Callable[[str], None]) -> None:
        """Fill a folder. One that an interrupted download left is carried on with."""
        disable_progress_bars()
        files = self.listing(commit).files
        for number, (name, checksum) in enumerate(files.items(), start=1):
            tell(f"downloading {self.address.repository}: {name} ({number} of {len(files)})")
            with self._explaining(commit):
                huggingface_hub.hf_hub_download(
                    self.address.repository,
                    name,
                    repo_type=self.address.kind,
                    revision=commit,
                    local_dir=folder,
                    token=self.token,
                )
            if checksum and sha256(folder / name) != checksum:
                (folder / name).unlink()
                problem = f"{self.address}: {name} does not match the hub's checksum"
                raise StageError.at(self.where, problem, "Try again, or try another HF_ENDPOINT.")
        shutil.rmtree(folder / ".cache/huggingface", ignore_errors=True)
        if (folder / ".cache").is_dir() and not any((folder / ".cache").iterdir()):
            (folder / ".cache").rmdir()

    @contextmanager
    def _explaining(self, revision: str) -> Iterator[None]:
        token = "Put a token that may read it in HF_TOKEN."
        try:
            yield
        except errors.GatedRepoError as error:
            raise self._error("is gated", f"Accept its terms on its page. {token}") from error
        except errors.RevisionNotFoundError as error:
            remedy = "Name a branch, a tag or a whole commit."
            raise self._error(f"has no revision {revision}", remedy) from error
        except errors.RepositoryNotFoundError as error:
            raise self._error(
                "does not exist, or is private", f"Check the name. {token}"
            ) from error
        except errors.HFValidationError as error:
            raise self._error("is not a name that the hub takes", str(error)) from error
        except Exception as error:
            if isinstance(error, OSError) and error.errno:  # This machine's disk.
                raise
            if not isinstance(error, OSError | ValueError) and not _is_of_http(error):
                raise
            status = getattr(getattr(error, "response", None), "status_code", 0)
            if status in (401, 403, 404):
                raise self._error(f"was refused ({status})", f"Check the name. {token}") from error
            raise self._unreachable(
                f"status {status}" if status else type(error).__name__
            ) from error

    def _error(self, problem: str, remedy: str) -> InputError:
        return InputError.at(self.where, f"{self.address} {problem}", remedy)

    def _unreachable(self, why: str) -> Unreachable:
        why = "HF_HUB_OFFLINE is set" if huggingface_hub.constants.HF_HUB_OFFLINE else why
        return Unreachable.at(
            self.where,
            f"{self.address}: the hub gave no answer ({why})",
            "Name a mirror in HF_ENDPOINT, or bring the files with `invoke bundle --job`.",
        )


def _leads_outside(name: str) -> bool:
    return bool({"", ".", ".."} & set(name.split("/")))


def _is_of_http(error: Exception) -> bool:
    """The client's HTTP library has changed between its versions."""
    return type(error).__module__.startswith(("httpx", "httpcore"))
