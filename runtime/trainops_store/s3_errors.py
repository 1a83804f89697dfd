"""Turn a store's error responses into StoreErrors."""

from typing import Dict
from xml.etree import ElementTree

from trainops_store import errors
from trainops_store.address import Address
from trainops_store.errors import StoreError

KEYS = "Check trainops_store_access_key and trainops_store_secret_key"
TRANSIENT = (
    *("InternalError", "SlowDown", "RequestTimeout", "OperationAborted", "IncompleteBody"),
    *("ServiceUnavailable", "RequestTimeTooSkewed"),
)
DAMAGED = ("BadDigest", "InvalidDigest", "XAmzContentSHA256Mismatch")
FULL = ("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded")
ELSEWHERE = ("AuthorizationHeaderMalformed", "PermanentRedirect", "InvalidRegion")


def parse_xml(body: bytes) -> ElementTree.Element:
    """Parse XML and drop its namespaces, on which the stores differ."""
    root = ElementTree.fromstring(body.strip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def error_for(where: Address, status: int, headers: Dict[str, str], body: bytes) -> StoreError:
    """Return the error for a response. The client retries Unreachable and Corrupt."""
    try:
        said = {child.tag: child.text or "" for child in parse_xml(body)}
    except ElementTree.ParseError:
        said = {}
    code = said.get("Code", "")
    words = "{} {}".format(code or status, said.get("Message", "")).split()
    quoted = " ".join(words)[:400].rstrip(".")
    problem = "the store answered: " + quoted
    if code == "NoSuchBucket":
        remedy = "Check its name, or create it in the store's console."
        return errors.NotFound(where, 'there is no bucket "{}"'.format(where.bucket), remedy, code)
    if code == "NoSuchUpload":
        problem = "the store has dropped the unfinished upload"
        return errors.NotFound(where, problem, "Run the command again.", code)
    if status == 404:
        return errors.NotFound(
            where, "is not there ({})".format(quoted), "Check the address.", code
        )
    if status == 412:
        return errors.Changed(where, "changed while it was read", "Run the command again.", code)
    if code in FULL or status == 507:
        return StoreError(where, problem, "Make room in the store, and " + errors.AGAIN, code)
    if code in DAMAGED:
        return errors.Corrupt(where, problem, "Check the network, and " + errors.AGAIN, code)
    if code in TRANSIENT or status in (408, 429, 500, 502, 503, 504):
        return errors.Unreachable(where, problem, "Wait a little, and " + errors.AGAIN, code)
    if code in ELSEWHERE or 300 <= status < 400 or "Endpoint" in said:
        place = said.get("Endpoint") or said.get("Region") or headers.get("x-amz-bucket-region")
        remedy = "Set trainops_store_endpoint and trainops_store_region to the bucket's own"
        return errors.Unsuitable(
            where, problem, remedy + (": " + place if place else "") + ".", code
        )
    if status in (401, 403):
        return errors.Denied(where, problem, KEYS + ", and what they may do in this bucket.", code)
    remedy = "Check the address, trainops_store_endpoint and trainops_store_kind."
    return StoreError(where, problem, remedy, code)
