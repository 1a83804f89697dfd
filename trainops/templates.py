"""The templates in dockerfiles/ and manifests/. Values enter them through the `quote` filter."""

import json
import re
import traceback
from functools import cache

import jinja2

from trainops import paths
from trainops.errors import InputError


def quote(value: object) -> str:
    """JSON that YAML and a Dockerfile's exec form both read back as it was.

    YAML has no surrogate pairs, so text is left as it is but for what YAML would refuse or fold.
    """
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", text)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(paths.layers()),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quote"] = quote
    return templates


def render(template: str, /, **values: object) -> str:
    try:
        return _templates().get_template(template).render(values)
    except (jinja2.TemplateError, UnicodeDecodeError) as error:
        # Jinja puts the template's own lines into the traceback.
        frames = traceback.extract_tb(error.__traceback__)
        places = [
            f"{paths.shown(f.filename)}:{f.lineno}" for f in frames if f.filename.endswith(".j2")
        ]
        remedy = f"Fix the template. The original is under {paths.SOURCE}, at the same path."
        raise InputError.at(places[-1] if places else template, str(error), remedy) from error
