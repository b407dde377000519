import re
import runpy
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from matplotlib.image import imread

from jointfit.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# Python blocks are run, and so are the shell blocks that start with a jointfit command.
EXAMPLES = {
    page.name: blocks
    for page, text in sorted(PAGES.items())
    if (blocks := re.findall(r"```(python\n|sh\n(?=jointfit ))(.*?)```", text, re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_of_a_page_run_without_error_or_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in EXAMPLES[page]:
        if language == "python\n":
            exec(block, names)
            continue
        for line in block.replace("\\\n", "").splitlines():
            result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:])
            assert (result.exit_code, result.stderr) == (0, "")
    pyplot.close("all")
    assert any(hasattr(value, "n_features_in_") for value in names.values())


def test_the_gallery_is_drawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "gallery.py"))
    assert imread("gallery.png").std() > 0


def test_links_lead_to_files_and_every_page_is_linked():
    linked = {
        (page.parent / target).resolve()
        for page, text in PAGES.items()
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text)
    }
    assert not [path for path in linked if not path.exists()]
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= linked


def test_links_to_sections_lead_to_headings():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", PAGES[page.resolve()], re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}

    assert not [
        (page.name, target, anchor)
        for page, text in PAGES.items()
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", text)
        if anchor not in anchors(page.parent / target if target else page)
    ]


@pytest.mark.parametrize("module", ["", ".stages", ".losses", ".gauges", ".codes", ".plot"])
def test_the_api_reference_lists_the_public_names_and_each_has_a_docstring(module):
    module = import_module(f"jointfit{module}")
    section = PAGES[ROOT / "docs" / "api.md"].split(f"## {module.__name__}\n")[1].split("## ")[0]
    assert set(re.findall(r"`(\w+)`", section)) == set(module.__all__)
    assert f"<!-- docstrings of {module.__name__} -->" in section
    assert all(getattr(module, name).__doc__ for name in module.__all__)
