"""Start TensorBoard. This runs in TensorBoard's own environment and process group.

It prints the server's address, and ends when its standard input does, which is when the command
that started it has gone, however that went.
"""

import importlib
import os
import shutil
import signal
import sys
import tempfile
import threading


def end_with_input(scratch: str) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="trainops-tensorboard-")
    watcher = threading.Thread(target=end_with_input, args=(scratch,), daemon=True)
    watcher.start()
    try:
        board = importlib.import_module("tensorboard.program").TensorBoard()
        board.configure(["tensorboard", *sys.argv[1:]])
        print(board.launch(), flush=True)
        watcher.join()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main()
