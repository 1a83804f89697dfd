"""Makes an image from a base's manifest and some folders. The base is never unpacked."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from pathlib import Path
from typing import Self

from trainops.errors import InputError
from trainops.images import layers, oci
from trainops.images.instructions import Instructions
from trainops.images.oci import Blob, Image, Store

Tell = Callable[[str], None]
PARALLEL = 3


class Transfer:
    """Sends an image's blobs to a store in the background, and then tags it."""

    def __init__(self, store: Store, tell: Tell) -> None:
        self.store, self._tell = store, tell
        self._slots = threading.Semaphore(PARALLEL)
        self._sending: dict[str, Future[None]] = {}
        self._is_over = threading.Event()
        self._sent, self._doing = 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        wait(self._sending.values(), timeout=1)  # A stalled upload must not hold Ctrl-C up.

    def tell(self, doing: str) -> None:
        self._doing = doing
        self._tell(f"{doing}, {self._sent >> 20} MiB sent" if self._sent >> 20 else doing)

    def start(self, *blobs: Blob) -> None:
        for done in filter(Future.done, self._sending.values()):
            done.result()  # So that a refused login does not wait for the last layer.
        for blob in blobs:
            if blob.digest not in self._sending:
                self._sending[blob.digest] = sending = Future[None]()
                threading.Thread(target=self._send, args=(blob, sending), daemon=True).start()

    def finish(self, tag: str, image: Image) -> str:
        """Return the image's digest, as the store gives it."""
        self.start(image.config_blob, *image.layers)
        self.tell(f"writing to {self.store.name}")
        for sending in self._sending.values():
            sending.result()
        return self.store.put_manifest(tag, image)

    def _send(self, blob: Blob, sending: Future[None]) -> None:
        try:
            with self._slots:
                self._count(0)
                self.store.put_blob(blob, self._count)
            sending.set_result(None)
        except BaseException as error:
            sending.set_exception(error)

    def _count(self, size: int) -> None:
        if self._is_over.is_set():
            raise CancelledError
        self._sent += size
        self.tell(self._doing)


def assemble(
    instructions: Instructions, base: Image, context: Path, transfer: Transfer, scratch: Path
) -> Image:
    """Add the layers and variables to the base. Each layer is sent while the next is packed."""
    added, diff_ids, history = [], [], []
    for folder, target in instructions.copies:
        if not (context / folder).is_dir():
            remedy = "`invoke render --out DIR` writes it. Fix its template in dockerfiles/."
            raise InputError.at("the Dockerfile", f"copies {folder}/, which is not there", remedy)
        transfer.tell(f"packing {folder}/")
        layer, diff_id = layers.compress(layers.tar_of(context / folder, target), scratch)
        transfer.start(layer)
        added.append(layer)
        diff_ids.append(diff_id)
        history.append({"created_by": f"COPY {folder}/ {target}"})
    old, running = base.config, base.config.get("config") or {}
    config = old | {
        "config": running | {"Env": instructions.env_over(running.get("Env") or [])},
        "rootfs": {"type": "layers", "diff_ids": [*old["rootfs"]["diff_ids"], *diff_ids]},
        "history": [*(old.get("history") or [{}] * len(base.layers)), *history],
    }
    return Image(Blob.of(oci.CONFIG, oci.as_json(config)), (*base.layers, *added))
