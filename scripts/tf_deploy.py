#!/usr/bin/env python3
"""UCloud's tf_deploy.py, with its flags, in front of pack. Invoke cannot parse `--code_path`."""

import argparse
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
KEYS = "Pack needs no key. For data in UFile, export {} and see docs/frameworks/tensorflow.md."
SECRETS = {
    "--uhub_password": "Export REGISTRY_PASSWORD, and leave the flag out.",
    "--public_key": KEYS.format("STORE_ACCESS_KEY"),
    "--private_key": KEYS.format("STORE_SECRET_KEY"),
}
WITHOUT_EFFECT = ("os", "acc_type", "internal_uhub", "project_id", "region", "zone")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tf_deploy.py",
        allow_abbrev=False,
        description="Build the CPU and GPU images, test the CPU one, then push the GPU one.",
        epilog="The registry's password is read from REGISTRY_PASSWORD, or from the environment.",
    )
    add = parser.add_argument
    add("command", choices=["pack"])
    add("--code_path", type=Path, required=True, help="the folder of the code")
    add("--mainfile_path", required=True, help="the script, from that folder")
    add("--train_params", help="its arguments, as one quoted text")
    add("--test_data_path", type=Path, required=True, help="the data folder of the local tests")
    add("--test_output_path", type=Path, required=True, help="the written commands' output folder")
    add("--ai_arch_v", help="such as tensorflow-1.15.5; default: what the code's job.yml says")
    add("--python_version", help="such as python-3.6; default: one that suits --ai_arch_v")
    add("--uhub_imagename", required=True, help="the image's name")
    add("--uhub_imagetag", default="uaitrain", help="default: %(default)s")
    add("--uhub_registry", help="a namespace on the environment's registry; default: its own")
    add("--uhub_username", help="default: the environment's")
    add("--env", default="local", help="the environment that names the registry and base images")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="as for `invoke pack`")
    add("--json", action="store_true", help="print one JSON document")
    add("--debug", action="store_true", help="show tracebacks")
    for name in WITHOUT_EFFECT:
        add(f"--{name}", help=argparse.SUPPRESS)
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    """Parse the flags. Errors never repeat an unknown value, which may be a secret."""
    parser, given = make_parser(), {word.partition("=")[0] for word in words}
    if secrets := [flag for flag in SECRETS if flag in given]:
        problem = "is a secret, which other users of this machine can read on a command line"
        parser.exit(2, "".join(f"{flag}: {problem}\n  {SECRETS[flag]}\n" for flag in secrets))
    if "--train_params" in words[:-1]:  # argparse would take its value for a flag.
        at = words.index("--train_params")
        words = [*words[:at], "=".join(words[at : at + 2]), *words[at + 2 :]]
    flags, unknown = parser.parse_known_args(words)
    if unknown:
        names = [word.partition("=")[0] for word in unknown if word.startswith("--")]
        parser.error(f"not understood: {', '.join(names) or 'a word that follows no flag'}")
    return flags


def main() -> None:
    flags = vars(parse(sys.argv[1:]))
    if not (find_spec("trainops") and find_spec("invoke")):
        is_checkout = (CHECKOUT / "Makefile").exists()
        installed = Path(shutil.which("trainops") or "/").resolve().parent.parent
        venv = CHECKOUT / ".venv" if is_checkout else installed
        python = venv / "bin/python"
        if not (venv / "pyvenv.cfg").exists() or Path(sys.prefix) == venv:
            remedy = "Run `make setup` there." if is_checkout else "Put `trainops` on PATH."
            sys.exit(f"{CHECKOUT}: trainops is not set up\n  {remedy}")
        os.execv(python, [str(python), __file__, *sys.argv[1:]])
    for name in WITHOUT_EFFECT:
        if flags.pop(name) is not None:
            remedy = "The environment names the registry and the base images."
            print(f"--{name}: warning: has no effect\n  {remedy}", file=sys.stderr)
    del flags["command"], flags["debug"]
    as_json = flags.pop("json")

    from trainops.cli.images import pack_with_old_flags
    from trainops.operations.pack.old_flags import OldFlags

    pack_with_old_flags(OldFlags(**flags), as_json)


if __name__ == "__main__":
    main()
