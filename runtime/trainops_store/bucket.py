"""The requests of the S3 API that transfers need, in the forms that all four stores take."""

import base64
import re
from contextlib import suppress
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple, Union
from urllib.parse import unquote_plus
from xml.etree import ElementTree

from trainops_store import checksums
from trainops_store.account import RULES, Account
from trainops_store.address import Address
from trainops_store.checksums import Checksum, Span
from trainops_store.errors import NotFound, StoreError, Unsuitable
from trainops_store.http_client import Answer, Headers, HttpClient, Sink, Stream
from trainops_store.route import route_to
from trainops_store.s3_errors import parse_xml
from trainops_store.workers import Workers

BINARY = {"content-type": "application/octet-stream"}


class Item(NamedTuple):
    name: str
    """Relative to the address that was listed. Empty if that names the object itself."""
    size: int
    etag: str


class Bucket:
    def __init__(self, account: Account, address: Address) -> None:
        route = route_to(account, address)
        self.rules = RULES[route.account.kind]
        self.workers = Workers()
        self._http = HttpClient(route, self.workers)

    def __enter__(self) -> "Bucket":
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.stop()
        self._http.close()

    def create(self, address: Address) -> None:
        try:
            self._http.request("PUT", address, of_bucket=True)
        except StoreError as error:
            if error.code != "BucketAlreadyOwnedByYou":
                raise

    def head(self, address: Address, part: int = 0) -> Headers:
        return self._http.request(
            "HEAD", address, {"partNumber": str(part)} if part else {}
        ).headers

    def item(self, address: Address) -> Optional[Item]:
        try:
            headers = self.head(address)
        except NotFound:
            return None
        return Item("", int(headers.get("content-length", 0)), etag_in(headers))

    def below(self, address: Address) -> Iterator[Item]:
        """Yield the objects below an address, except the empty ones that stand for folders."""
        query = {"prefix": address.prefix, "max-keys": "1000", "encoding-type": "url"}
        while True:
            page = self._xml(address, self._http.request("GET", address, query, of_bucket=True))
            if page.tag != "ListBucketResult":
                raise _not_a_store(address)
            decode = unquote_plus if page.findtext("EncodingType") == "url" else str
            key = ""
            for entry in page.iter("Contents"):
                key, size = decode(entry.findtext("Key", "")), int(entry.findtext("Size", "0"))
                if key.startswith(address.prefix) and (size or not key.endswith("/")):
                    name = key[len(address.prefix) :] or "/"
                    yield Item(name, size, entry.findtext("ETag", "").strip('"'))
            if page.findtext("IsTruncated") != "true":
                return
            marker = decode(page.findtext("NextMarker", "")) or key
            if marker == query.get("marker", ""):
                raise StoreError(address, "the store's listing never ends", "Tell its operator.")
            query["marker"] = marker

    def checksum(self, headers: Headers) -> Optional[Checksum]:
        """Return an object's checksum: our own header, else an ETag made of MD5s, else None."""
        ours = checksums.parse(headers.get(checksums.HEADER, ""))
        if ours:
            return ours
        etag = etag_in(headers).lower()
        # Of encrypted objects, only those under S3's own keys keep an MD5 for an ETag.
        encryption = {each for each in headers.items() if "server-side-encryption" in each[0]}
        if self.rules.chains_md5:
            encryption.discard(("x-amz-server-side-encryption", "AES256"))
        is_opaque = encryption or headers.get("x-oss-object-type", "Normal") != "Normal"
        if is_opaque or not self.rules.checks_md5:
            return None
        if re.fullmatch(r"[0-9a-f]{32}", etag):
            return Checksum(etag, checksums.PART_SIZE)
        if self.rules.chains_md5 and re.fullmatch(r"[0-9a-f]{32}-\d+", etag):
            return Checksum(etag, 0)
        return None

    def get(self, address: Address, etag: str, span: Optional[Span], sink: Sink) -> None:
        headers = {"if-match": '"{}"'.format(etag)} if etag and self.rules.checks_md5 else {}
        if span:
            headers["range"] = "bytes={}-{}".format(span.start, span.start + span.size - 1)
        self._http.request("GET", address, headers=headers, sink=sink)

    def put(self, address: Address, content: bytes, checksum: Checksum) -> str:
        headers = {**BINARY, checksums.HEADER: str(checksum)}
        return self._put(address, {}, headers, content, checksum.value)

    def delete(self, address: Address) -> None:
        with suppress(NotFound):
            self._http.request("DELETE", address)

    def begin(self, address: Address, checksum: Checksum) -> Tuple[str, int]:
        """Start a multipart upload. Return its id and the tries made, as each may start one."""
        headers = {**BINARY, checksums.HEADER: str(checksum)}
        answer = self._http.request("POST", address, {"uploads": ""}, headers)
        upload = self._xml(address, answer).findtext("UploadId")
        if not upload:
            raise _not_a_store(address)
        return upload, answer.tries

    def put_part(
        self, address: Address, upload: str, number: int, content: Union[bytes, Stream], md5: str
    ) -> str:
        return self._put(address, {"partNumber": str(number), "uploadId": upload}, {}, content, md5)

    def parts(self, address: Address, upload: str) -> Dict[int, str]:
        """The ETags of the parts that have arrived."""
        found: Dict[int, str] = {}
        query = {"uploadId": upload}
        while True:
            page = self._xml(address, self._http.request("GET", address, query))
            before = len(found)
            for part in page.iter("Part"):
                found[int(part.findtext("PartNumber", "0"))] = part.findtext("ETag", "").strip('"')
            if page.findtext("IsTruncated") != "true" or len(found) == before:
                return found
            query["part-number-marker"] = str(max(found))

    def finish(self, address: Address, upload: str, etags: Sequence[str]) -> str:
        root = ElementTree.Element("CompleteMultipartUpload")
        for number, etag in enumerate(etags, 1):
            part = ElementTree.SubElement(root, "Part")
            ElementTree.SubElement(part, "PartNumber").text = str(number)
            ElementTree.SubElement(part, "ETag").text = '"{}"'.format(etag)
        headers = {"content-type": "application/xml"}
        body = ElementTree.tostring(root)
        answer = self._http.request("POST", address, {"uploadId": upload}, headers, body)
        return self._xml(address, answer).findtext("ETag", "").strip('"')

    def abort(self, address: Address, upload: str) -> None:
        with suppress(NotFound):
            self._http.request("DELETE", address, {"uploadId": upload})

    def uploads(self, address: Address) -> List[str]:
        """The unfinished uploads to exactly this key, where the store lists them."""
        if not self.rules.lists_uploads:
            return []
        query = {"uploads": "", "prefix": address.key}
        page = self._xml(address, self._http.request("GET", address, query, of_bucket=True))
        found = (each for each in page.iter("Upload") if each.findtext("Key") == address.key)
        return [each.findtext("UploadId", "") for each in found]

    def _put(
        self,
        address: Address,
        query: Dict[str, str],
        headers: Headers,
        content: Union[bytes, Stream],
        md5: str,
    ) -> str:
        if self.rules.checks_md5:
            headers = {**headers, "content-md5": base64.b64encode(bytes.fromhex(md5)).decode()}
        etag = etag_in(self._http.request("PUT", address, query, headers, content).headers)
        if not etag:
            raise _not_a_store(address)
        return etag

    def _xml(self, address: Address, answer: Answer) -> ElementTree.Element:
        try:
            return parse_xml(answer.body)
        except ElementTree.ParseError as error:
            raise _not_a_store(address) from error


def etag_in(headers: Headers) -> str:
    return headers.get("etag", "").strip('"')


def _not_a_store(address: Address) -> StoreError:
    remedy = "Set trainops_store_endpoint to the store's S3 address, not its console's."
    return Unsuitable(address, "the answer is not that of an object store", remedy)
