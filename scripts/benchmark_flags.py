"""Turns the flags of the vendor's benchmark.sh into ours. Invoke cannot parse `-hw`."""

import argparse
import sys

from trainops.cli import main as trainops

MODEL = "SSD-Resnet34"


def translate(words: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(
        prog="benchmark.sh",
        allow_abbrev=False,
        epilog="Also the flags of `invoke benchmark`: --env, --program, --set, --dry-run and more.",
    )
    add = parser.add_argument
    add("-e", "--execmodel", type=str.lower, choices=[MODEL.lower()], metavar=MODEL)
    add("-f", "--framework", type=str.lower, choices=["tensorflow"])
    add("-y", "--yamlpath", "--yaml", default=f"yaml/{MODEL}.yaml", help="default: %(default)s")
    add("-l", "--list", action="store_true", help="list the models")
    size = parser.add_mutually_exclusive_group().add_argument
    size("-hw", "--hardware", help="1p (default), 2p, 4p, 8p, cluster or ct; or 1p,4p,8p")
    size("-ct", dest="hardware", action="store_const", const="cluster", help="same as -hw ct")
    where = parser.add_mutually_exclusive_group().add_argument
    where("-docker", "--docker", action="store_true", help="run in the file's docker_image")
    where("-host", dest="docker", action="store_false", help="run on the host (default)")
    for flag in ("--env", "--host", "--program", "--python", "--set", "--arg", "--out"):
        add(flag, dest="rest", action="append", type=f"{flag}={{}}".format, help=argparse.SUPPRESS)
    for flag in ("--dry-run", "--json", "--debug"):
        add(flag, dest="rest", action="append_const", const=flag, help=argparse.SUPPRESS)
    old = parser.parse_args(words)
    if old.list:
        print(f"tensorflow: {MODEL}")
        parser.exit()
    own = [f"--yaml={old.yamlpath}", f"--hardware={old.hardware or '1p'}"]
    if old.docker:
        own.append("--docker")
    return ["benchmark", *own, *(old.rest or [])]


if __name__ == "__main__":
    sys.argv = ["invoke", *translate(sys.argv[1:])]
    trainops()
