"""Lends trainops a view of shared storage, from a pod. Its text is sent to `python -c`.

It imports nothing of ours, so it works in the image of a run of any age.
"""

import base64
import contextlib
import json
import os
import shutil
import signal
import sys
import tarfile
import threading
import time
import zlib
from typing import Any, Dict

ALIVE = "/tmp/trainops-agent"
IDLE_SECONDS = 60
MOST_BYTES = 4 << 20

Json = Dict[str, Any]
at_work = threading.Event()


def wait() -> None:
    """The pod's own process. It ends when trainops has gone, however that went."""
    touch()
    while time.time() - os.path.getmtime(ALIVE) < IDLE_SECONDS:
        time.sleep(1)


def touch() -> None:
    with open(ALIVE, "w"):
        pass


def look(request: Json) -> Json:
    """A launch's state and its logs, but for what the caller has, by its CRC-32s and sizes."""
    run, state = request["run"], {}
    for folder, _, names in os.walk(os.path.join(run, "launches", str(request["launch"]))):
        for path in (os.path.join(folder, name) for name in names if name.endswith(".json")):
            with open(path, "rb") as file:
                name, content = os.path.relpath(path, run), file.read()
            if zlib.crc32(content) != request["crcs"].get(name):
                state[name] = json.loads(content.decode())
    logs, room = {}, MOST_BYTES
    folder = os.path.join(run, "logs")
    for name in (
        os.listdir(folder) if request["sizes"] is not None and os.path.isdir(folder) else ()
    ):
        with open(os.path.join(folder, name), "rb") as log:
            log.seek(request["sizes"].get(name, 0))
            logs[name] = log.read(room).decode("latin-1")
            room -= len(logs[name])
    is_full = os.path.isdir(run) and os.statvfs(run).f_bavail == 0
    return {"state": state, "logs": logs, "has_more": room == 0, "is_full": is_full}


def events(request: Json) -> Json:
    """Every event file under a folder, with what it has beyond the size that the caller has."""
    root, files, room = request["folder"], {}, MOST_BYTES
    for folder, _, names in os.walk(root):
        for path in (os.path.join(folder, name) for name in names if "tfevents" in name):
            name = os.path.relpath(path, root)
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                known = request["sizes"].get(name, 0)
                offset = known if known <= os.fstat(file.fileno()).st_size else 0
                file.seek(offset)
                data = file.read(room)
                room -= len(data)
                files[name] = {"offset": offset, "data": base64.b64encode(data).decode()}
    return {"files": files, "has_more": room == 0, "exists": os.path.isdir(root)}


def write(request: Json) -> Json:
    os.makedirs(os.path.dirname(request["path"]), exist_ok=True)
    with open(request["path"] + ".tmp", "w") as file:
        file.write("{}")
    os.replace(request["path"] + ".tmp", request["path"])
    if not request["keep"]:
        os.unlink(request["path"])
    return {}


def copy(request: Json) -> Json:
    shutil.copytree(request["source"], request["target"], symlinks=True)
    return {}


def table(request: Json) -> Json:
    import common_io

    reader = common_io.table.TableReader(request["table"])
    try:
        rows = reader.get_row_count()
        if rows:
            reader.read(1)
        return {"rows": rows, "columns": {str(c[0]): str(c[1]) for c in reader.get_schema()}}
    finally:
        reader.close()


def serve() -> None:
    actions = {action.__name__: action for action in (look, events, write, copy, table)}
    replies, sys.stdout = sys.stdout, sys.stderr
    while True:
        # A connection can die with no word to this end, so only a line shows that trainops lives.
        at_work.clear()
        line = sys.stdin.readline()
        at_work.set()
        if not line:
            return
        touch()
        if not line.strip():
            continue
        request = json.loads(line)
        try:
            reply = actions[request["do"]](request)
        except Exception as error:
            reply = {"error": str(error)}
        replies.write(json.dumps(reply) + "\n")
        replies.flush()


def pack(folder: str) -> None:
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
        tar.add(folder, ".")


def unpack(folder: str) -> None:
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as tar:
        tar.extractall(folder)


def keep_touching() -> None:
    while at_work.wait():
        touch()
        time.sleep(5)


if __name__ == "__main__":
    if sys.argv[1] == "wait":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    else:
        at_work.set()
        threading.Thread(target=keep_touching, daemon=True).start()
    globals()[sys.argv[1]](*sys.argv[2:])
