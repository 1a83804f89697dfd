"""The join script's command line."""

import argparse
import os
import sys
from typing import Optional

from trainops_parts.errors import PartsError, RefusedError
from trainops_parts.index import SCRIPT_NAME, Index, local_name, parse_index, stored_name
from trainops_parts.join import Joined, join_folder, join_paths, parts_in
from trainops_parts.naie_platform import entity_paths, find_sdk


def main(index_json: str, dataset: str, entity: str, script: str) -> None:
    parser = argparse.ArgumentParser(description="Join the parts, and verify them.")
    parser.add_argument("folder", nargs="?", help="default: the script's, this one, or NAIE's data")
    parser.add_argument("--out", help="default: the original name, here or in NAIE's model path")
    parser.add_argument("--dataset", default=dataset, help="the data set on NAIE")
    parser.add_argument("--entity", default=entity, help="part 1 is ENTITY_1 on NAIE")
    options = parser.parse_args()
    try:
        joined = _join_as_asked(parse_index(index_json.encode(), SCRIPT_NAME), options, script)
    except PartsError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, RefusedError) else 1)
    except KeyboardInterrupt:
        print("Interrupted. Running the script again is safe.", file=sys.stderr)
        sys.exit(130)
    for warning in joined.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    line = f"Verified {joined.path}: {joined.size:,} bytes, SHA-256 {joined.sha256}"
    encoding = getattr(sys.stdout, "encoding", None) or "ascii"
    print(line.encode(encoding, "backslashreplace").decode(encoding))


def _join_as_asked(index: Index, options: argparse.Namespace, script: str) -> Joined:
    sdk = find_sdk()
    target = options.out or os.path.join(sdk.model_path() if sdk else "", index.name)
    folder = options.folder or _folder_with_parts(script)
    if folder:
        return join_folder(folder, index, target)
    if sdk is None:
        raise RefusedError(
            SCRIPT_NAME,
            "there are no parts here or beside the script, and neither softcomai nor naie imports",
            f"Name the parts' folder: python3 {SCRIPT_NAME} FOLDER",
        )
    # The SDK wants text, whatever the locale made of the command line.
    dataset, entity = (stored_name(local_name(name)) for name in (options.dataset, options.entity))
    paths = entity_paths(sdk, index, dataset, entity)
    return join_paths(f"data set {dataset}", index, paths, target)


def _folder_with_parts(script: str) -> Optional[str]:
    for folder in (os.path.dirname(os.path.abspath(script)), os.curdir):
        if os.access(folder, os.R_OK) and parts_in(folder):
            return folder
    return None
