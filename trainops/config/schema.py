"""Documents become typed objects, and every mistake in them a finding."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from trainops.config.document import Document, Keys
from trainops.errors import Finding, InputError, did_you_mean, listing

PLACEHOLDER = re.compile(r"<[^\W\d][\w .:/-]*>")

MAPPING_ERRORS = ("dict_type", "model_type")
EXPECTED = dict.fromkeys(MAPPING_ERRORS, "keys with values") | {
    "list_type": "a list",
    "string_type": "a single value",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
}


class Section(BaseModel):
    """A mapping with a fixed set of keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    noun: ClassVar[str] = "key"
    synonyms: ClassVar[dict[str, str]] = {}


class Mistake(ValueError):
    """Raised by a validator. The problem continues a sentence that starts with the key."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy


S = TypeVar("S", bound=Section)


def validate(section: type[S], document: Document, **context: object) -> S:
    """The typed object, or an InputError with all that is wrong with the document."""
    data = _tidy(section, {} if document.data is None else document.data, (), document)
    # What is wrong with a key often makes the mapping around it wrong too. That is said once.
    reported = {keys[:depth] for keys in document.faulty for depth in range(len(keys) + 1)}
    try:
        result = section.model_validate(data, context=context)
    except ValidationError as error:
        for details in error.errors(include_url=False):
            if details["loc"] in reported:
                continue
            if details["loc"] in document.unspaced and details["type"] in MAPPING_ERRORS:
                document.expect_mapping(details["loc"])
            else:
                keys = tuple(key for key in details["loc"] if key != "[key]")  # pydantic's mark.
                document.report(keys, *_explain(details, section))
    if document.findings:
        raise InputError(*sorted(dict.fromkeys(document.findings), key=_by_line))
    return result


def texts(value: object, keys: Keys = ()) -> Iterator[tuple[Keys, str]]:
    """Every string in nested data, with its keys."""
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts(item, (*keys, key))


def report_placeholder(document: Document, keys: Keys, placeholder: str) -> None:
    document.report(keys, f"still holds the placeholder {placeholder}", "Put in your own value.")


def _tidy(annotation: Any, value: Any, keys: Keys, document: Document) -> Any:
    """Fold the spelling of keys, drop empty ones, and report those that are unknown."""
    if not isinstance(value, dict):
        return value
    if get_origin(annotation) is dict:
        item = get_args(annotation)[1]
        return {key: _tidy(item, inner, (*keys, key), document) for key, inner in value.items()}
    if not (isinstance(annotation, type) and issubclass(annotation, Section)):
        return value
    fields = annotation.model_fields
    tidy: dict[str, Any] = {}
    for written, inner in value.items():
        key = str(written).strip().lower().replace("-", "_")
        key = annotation.synonyms.get(key, key)
        if key not in fields:
            document.report((*keys, written), *_unknown(key, annotation))
        elif key in tidy:
            document.report((*keys, written), f"repeats {key}", "Keep one of the two.")
        elif inner is not None:
            if key != written:
                document.move((*keys, written), (*keys, key))
            tidy[key] = _tidy(fields[key].annotation, inner, (*keys, key), document)
    return tidy


def _unknown(key: str, section: type[Section]) -> tuple[str, str]:
    known = section.model_fields
    hint = did_you_mean(key, known)
    if not (hint and len(known) > 15):
        hint += f"{section.noun.capitalize()}s are {listing(known)}."
    return f"is not a {section.noun}", hint.strip()


def _explain(details: ErrorDetails, section: type[Section]) -> tuple[str, str]:
    mistake = details.get("ctx", {}).get("error")
    if isinstance(mistake, Mistake):
        return mistake.problem, mistake.remedy
    field = section.model_fields.get(str(details["loc"][0])) if details["loc"] else None
    about = " ".join(field.description.split()) if field and field.description else ""
    if details["type"] == "missing":
        return "is missing", f"Add it. {about}".strip()
    expected = EXPECTED.get(details["type"])
    problem = f"must be {expected}" if expected else f"is not valid: {details['msg'].lower()}"
    return problem, about or "Write each setting as `key: value`, with a space after the colon."


def _by_line(finding: Finding) -> tuple[str, int]:
    file, _, line = finding.where.rpartition(":")
    return (file, int(line)) if line.isdecimal() else (finding.where, 0)
