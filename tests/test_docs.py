import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from matplotlib import pyplot
from matplotlib.image import imread

from jointfit.cli import main

ROOT = Path(__file__).parents[1]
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
    assert "model" in names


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
