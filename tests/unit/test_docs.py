"""The docs lead nowhere that is not there, and show no task or flag that does not exist."""

import re
from urllib.parse import unquote

import pytest
from invoke.program import Program

from tests.conftest import ROOT
from trainops.cli import namespace

PAGES = [
    ROOT / "README.md",
    *sorted(page for top in ("docs", "jobs", "samples") for page in (ROOT / top).rglob("*.md")),
]
FENCED = re.compile(r"(?ms)^ *```.*?\n(.*?)^ *```")
SPAN = re.compile(r"`([^`]+)`")
COMMAND = re.compile(r"(?m)(?:^|[$(;&|=\w/] |bin/)(?<!# ) *(?:invoke|trainops) +([a-z][^|;&#)\n]*)")
TASKS = {
    name: set(context.flags) | set(context.inverse_flags)
    for context in namespace.to_contexts()
    for name in (context.name, *context.aliases)
}
EVERYWHERE = {
    f"--{name}" for flag in Program().initial_context.args.values() for name in flag.names
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.+)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = SPAN.sub("code", FENCED.sub("", page.read_text()))
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", prose):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def unknown_words(text):
    """Of the commands in code blocks and spans."""
    blocks = [block.replace("\\\n", " ") for block in FENCED.findall(text)]
    spans = [" ".join(span.split()) for span in SPAN.findall(FENCED.sub("", text))]
    for command in COMMAND.findall("\n".join([*blocks, *spans])):
        task, *words = re.sub(r"'[^']*'|\"[^\"]*\"", "text", command).split()
        if task not in TASKS:
            yield task
            continue
        for word in words:
            task = word if word in TASKS else task
            if (flag := re.match(r"\[?(--[\w-]+)", word)) and flag[1] not in TASKS[
                task
            ] | EVERYWHERE:
                yield f"{task} {flag[1]}"


@each_page
def test_every_link_and_anchor_resolves(page):
    assert list(broken_links(page)) == []


@each_page
def test_every_task_and_flag_exists(page):
    assert list(unknown_words(page.read_text())) == []


def test_mistakes_would_be_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n[1](#a-b-c) [2](#gone) [3](gone.md) `invoke delpoy`\n"
        "```sh\n$ trainops lab.up deploy --smoke \\\n  --smoek\n```\n"
    )

    assert list(broken_links(page)) == ["#gone", "gone.md"]
    assert list(unknown_words(page.read_text())) == ["deploy --smoek", "delpoy"]
