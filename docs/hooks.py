"""MkDocs hooks, which let the pages stay plain Markdown with links that work in a checkout."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

import jointfit

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add what lies outside docs/: the README as the home page, and the linked files."""
    outside = {"index.md": ROOT / "README.md", "LICENSE": ROOT / "LICENSE"}
    for page in ROOT.glob("docs/*.md"):
        targets = re.findall(r"\]\(\.\./([^)#]+\.py)", page.read_text("utf-8"))
        outside |= {target: ROOT / target for target in targets}
    for uri, path in outside.items():
        files.append(File.generated(config, uri, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Mend the links into and out of docs/, and put a module's docstrings in place of its mark."""
    markdown = re.sub(r"\]\((docs|\.\.)/", "](", markdown).replace("](README.md", "](index.md")
    return re.sub(r"<!-- docstrings of (\S+) -->", lambda mark: docstrings(mark[1]), markdown)


def docstrings(name: str) -> str:
    module = import_module(name)
    members = [getattr(module, member) for member in module.__all__]
    return "\n\n".join(f"::: {member.__module__}.{member.__name__}" for member in members)


class AssembledDocstrings(griffe.Extension):
    """Estimators share parts of their docstrings, which are put together when they are imported."""

    def on_class_instance(self, *, cls: griffe.Class, **_: Any) -> None:
        if cls.name in jointfit.__all__:
            text, options = getattr(jointfit, cls.name).__doc__, {"warnings": False}
            cls.docstring = griffe.Docstring(
                text, parent=cls, parser="numpy", parser_options=options
            )
