"""One file, sent in parts. The journal holds the upload's id and each part's receipt."""

from contextlib import suppress
from functools import partial
from typing import Dict, Sequence, Union

from trainops_store import checksums
from trainops_store.address import Address
from trainops_store.bucket import Bucket, etag_in
from trainops_store.checksums import Checksum, Span
from trainops_store.errors import Corrupt, Denied, NotFound, StoreError, Unreachable
from trainops_store.http_client import Stream
from trainops_store.journal import Journal
from trainops_store.source import Source
from trainops_store.stats import Stats

UPLOADS = "uploads"


class Upload:
    def __init__(self, bucket: Bucket, journal: Journal, name: str, address: Address) -> None:
        self._bucket = bucket
        self._journal = journal
        self._name = name
        self._address = address
        self._receipts = "parts of " + name

    def send(self, source: Source, checksum: Checksum, stats: Stats) -> str:
        """Send the missing parts, finish the upload, and return the object's ETag."""
        etags = self._arrived(checksum, source.md5s)
        upload = self._journal.get(UPLOADS, self._name)["id"]
        spans = checksum.spans(source.size)
        stats.add(sum(span.size for span in spans if span.number in etags))

        def send_part(span: Span) -> None:
            with self._bucket.workers.slot:
                etags[span.number] = self._put(upload, source, span)
                self._journal.set(self._receipts, str(span.number), etags[span.number])
            stats.add(span.size, sent=span.size)

        self._bucket.workers.each(send_part, [span for span in spans if span.number not in etags])
        etag = ""
        try:
            etag = self._bucket.finish(self._address, upload, [etags[s.number] for s in spans])
        except NotFound:
            pass  # An earlier try may have finished it, and its answer been lost.
        except StoreError as error:
            if error.code.startswith("InvalidPart"):
                self.abandon()
            raise
        self._forget()
        return self._confirmed(source.size, checksum, etag)

    def abandon(self) -> None:
        """Remove what an earlier try left in the store."""
        entry = self._journal.get(UPLOADS, self._name)
        if entry is None:
            return
        if entry["id"]:
            self._bucket.abort(self._address, entry["id"])
        else:
            self._abort_empty_ones()
        self._forget()

    def _abort_empty_ones(self, but: str = "") -> None:
        """Abort uploads with no parts. Those are ours, from tries whose answer was lost."""
        with suppress(StoreError):
            for upload in self._bucket.uploads(self._address):
                if upload != but and not self._bucket.parts(self._address, upload):
                    self._bucket.abort(self._address, upload)

    def _put(self, upload: str, source: Source, span: Span) -> str:
        body: Union[bytes, Stream] = Stream(span.size, partial(source.send, span))
        if not self._bucket.rules.checks_md5:
            body = b"".join(source.read(span))  # So that its SHA-256 is signed.
            source.check_part(span, [body])
        md5 = source.md5s[span.number - 1]
        try:
            return self._bucket.put_part(self._address, upload, span.number, body, md5)
        except Corrupt:
            source.check_part(span, source.read(span))
            raise

    def _forget(self) -> None:
        self._journal.clear(self._receipts)
        self._journal.set(UPLOADS, self._name, None)

    def _arrived(self, checksum: Checksum, md5s: Sequence[str]) -> Dict[int, str]:
        """Resume or start an upload, and return the ETags of the parts that it already has."""
        entry = self._journal.get(UPLOADS, self._name)
        if entry and entry["id"] and entry["checksum"] == str(checksum):
            with suppress(NotFound):
                # One with no parts is given up. If a client hangs up while MinIO joins them, it
                # can lose them all, and then refuses to finish that upload ever after.
                parts = self._still_there(entry["id"], md5s)
                if parts:
                    return parts
        self.abandon()
        self._journal.set(UPLOADS, self._name, {"id": "", "checksum": str(checksum)})
        upload, tries = self._bucket.begin(self._address, checksum)
        self._journal.set(UPLOADS, self._name, {"id": upload, "checksum": str(checksum)})
        if tries > 1:
            self._abort_empty_ones(but=upload)
        return {}

    def _still_there(self, upload: str, md5s: Sequence[str]) -> Dict[int, str]:
        names = self._journal.names(self._receipts)
        receipts = {int(name): self._journal.get(self._receipts, name) for name in names}
        try:
            listed = self._bucket.parts(self._address, upload)
        except StoreError as error:
            if isinstance(error, (NotFound, Unreachable)):
                raise
            return receipts  # Not every store lists parts, nor to every account.
        return {
            number: listed[number]
            for number, md5 in enumerate(md5s, 1)
            if number in listed and (number in receipts or listed[number].lower() == md5)
        }

    def _confirmed(self, size: int, checksum: Checksum, etag: str) -> str:
        try:
            headers = self._bucket.head(self._address)
        except Denied:
            if etag:
                return etag  # An account that may write and not read.
            raise
        noted = headers.get(checksums.HEADER, str(checksum) if etag else "")
        if int(headers.get("content-length", size)) != size or noted != str(checksum):
            remedy = "If nobody else writes there, run the command again."
            raise Corrupt(self._address, "is not what was sent", remedy)
        return etag_in(headers)
