"""The documentation's pages, and their examples as programs."""

import re
import shlex

from support import ROOT, command

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FRAMEWORKS = {"grain", "jax", "torch"}


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def frameworks_in(code):
    return FRAMEWORKS.intersection(re.findall(r"^(?:import|from) (\w+)", code, re.M))


def commands_in(text):
    """The arguments of each `ingest` command in a shell block, and the lines below it."""
    for line, below in re.findall(r"^(?:\$ )?ingest (.*)\n((?:(?!\$ |ingest ).*\n)*)", text, re.M):
        yield shlex.split(line.partition(" | ")[0], comments=True), below


def program(page, framework=None):
    """A page's examples in order, less those that need another framework or files of your own."""
    parts = []
    for language, text in blocks(page):
        if language == "python" and frameworks_in(text) <= {framework}:
            parts.append(text)
        for arguments, below in commands_in(text):
            if language == "console" or (language == "sh" and "fixtures/" in str(arguments)):
                shown = below if language == "console" else None
                parts.append(f"import pages; pages.check_command({arguments!r}, {shown!r})")
    return "\n".join(parts)


def check_command(arguments, shown):
    result = command(*arguments)
    printed = result.stdout + result.stderr
    assert result.exit_code == 0 if shown is None else printed == shown, printed
