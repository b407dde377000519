import base64
import csv
import io
import shlex
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

from jointfit.cli import main
from jointfit.io import table

HEADER = ["row", "Bill length", "mass", "isle", "note", "kind"]
STEPS = "--estimator 'JointClassifier([Linear(2), LogisticRegression()], max_iter=2)'"


def birds():
    """Rows of strings under HEADER, with gaps, and with labels that must stay as written."""
    random, rows = np.random.default_rng(0), []
    for row in range(60):
        kind = random.integers(3)
        bill, mass = 40 + 6 * kind + random.normal(), 3000 + 500 * (kind == 1) + random.integers(99)
        note = f"seen near the {['old, pier', 'rocks', 'café'][kind]} on day {row % 9}"
        isle = random.choice(["Bé", "Ness", "NA"])
        bill = "NA" if row % 13 == 5 else f"{bill:.1f}"
        rows.append([str(row + 1), bill, str(mass), isle, note, ["007", "no", "1.50"][kind]])
    return rows


def as_csv(rows, **options):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def invoke(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


class Parsed(HTMLParser):
    """A page's tags and text, and the text within its pictures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.drawn, self.titles = set(), "", [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            kind, data = dict(attributes)["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.drawn += ElementTree.fromstring(base64.b64decode(data)).itertext()
            self.titles.append(dict(attributes)["alt"].split(":")[0])

    def handle_data(self, data):
        self.text += f"{data}\n"


class Shell:
    """Runs commands in a folder that holds birds.csv and its model, birds.model."""

    def __init__(self):
        self.rows = [HEADER.copy(), *birds()]
        self.steps = STEPS

    text = staticmethod(as_csv)
    page = Parsed

    def write(self, name, content):
        content = content if isinstance(content, str | bytes) else as_csv(content)
        with open(name, "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def run(self, line):
        result = invoke(line)
        assert result.exit_code == 0, result.stderr
        return result

    def table(self, line):
        return [*csv.reader(io.StringIO(self.run(line).stdout))]

    def fail(self, line):
        """Return the error, which must be the only line on standard error."""
        result = invoke(line)
        assert result.exit_code != 0
        (message,) = result.stderr.splitlines()
        return message


@pytest.fixture(scope="session")
def birds_model(tmp_path_factory, shorten):
    with pytest.MonkeyPatch.context() as patch:
        shorten(patch)
        patch.chdir(folder := tmp_path_factory.mktemp("birds"))
        shell = Shell()
        shell.write("birds.csv", shell.rows)
        shell.run(f"fit birds.csv -t kind {STEPS} -o model")
    return (folder / "model").read_bytes()


@pytest.fixture(scope="session")
def database():
    """Opening one takes longer than reading these tables, so each CSV file gets a cursor of it."""
    with table.connect() as connection:
        yield connection


@pytest.fixture
def shell(birds_model, database, short_races, tmp_path, monkeypatch):
    monkeypatch.setattr("jointfit.io.read_csv.connect", database.cursor)
    monkeypatch.chdir(tmp_path)
    shell = Shell()
    shell.write("birds.csv", shell.rows)
    shell.write("birds.model", birds_model)
    return shell
