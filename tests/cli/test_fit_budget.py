import re
from pathlib import Path
from zipfile import ZipFile

import click
import pytest

import jointfit
from jointfit.cli.options import byte_count

pytestmark = pytest.mark.filterwarnings("ignore:The C was not checked")


@pytest.mark.parametrize(
    "options", ["", "--drop note --drop isle", "--drop note --steps LogisticRegression()"]
)
def test_the_budget_covers_the_encoder(options, shell):
    printed = shell.run(f"fit birds.csv -t kind -o m --budget 0.16kB {options}").stdout
    n_bytes = int(re.search(r"Constant data in C: (\d+) of 160 bytes", printed)[1])
    assert n_bytes <= 160
    assert f" {n_bytes} bytes of constant data" in shell.run("export m -o m.h").stdout
    predicted = [row[-1] for row in shell.table("predict m birds.csv")[1:]]
    assert sum(a == b[-1] for a, b in zip(predicted, shell.rows[1:], strict=True)) >= 50
    if not options:
        shell.run("report m birds.csv -o m.html")
        assert shell.page("m.html").titles[0] == "Score against size"


def test_a_saved_tree_gives_its_rules_in_the_tables_columns(shell):
    chain = "JointClassifier([Linear(2), DecisionTreeClassifier(max_leaf_nodes=3)], max_iter=0)"
    shell.run(f"fit birds.csv -t kind -o m --drop note --estimator '{chain}'")
    assert re.search(r"\* Bill length .* \[isle is Ness\]", jointfit.load("m").rules())


def test_a_small_budget_is_refused_with_the_smallest(shell):
    assert "would do is" in shell.fail("fit birds.csv -t kind -o m --budget 8")


def test_an_estimator_without_a_budget_is_refused(shell):
    line = "fit birds.csv -t kind -o m --budget 99 --estimator TraceNormClassifier()"
    assert "--budget: TraceNormClassifier has none" in shell.fail(line)


def test_units_are_binary_or_decimal():
    sizes = [byte_count(None, None, text) for text in ("2048", "2KiB", "2kB", "1.5 MiB", "64B")]
    assert sizes == [2048, 2048, 2000, 1572864, 64]
    for text in ("2K", "-5", "0", "kB", "1e3"):
        with pytest.raises(click.BadParameter):
            byte_count(None, None, text)


def test_limits_on_a_chip_reach_the_model_its_report_and_its_arduino_library(shell):
    limits = "--flash 3KiB --ram 300 --instructions 90000 --chip avr"
    printed = shell.run(f"fit birds.csv -t kind -o m --drop note {limits}").stdout
    model = jointfit.load("m").estimator_
    assert model.budget == jointfit.Budget(flash=3072, ram=300, instructions=90_000, chip="avr")
    assert f"On avr, at most: {model.cost_.flash:,} of 3,072 bytes of flash" in printed
    shell.run("report m birds.csv -o m.html")
    assert "bytes of RAM, of the 300 allowed" in Path("m.html").read_text()
    for _ in "12":  # the second replaces the first
        assert f"On avr, at most {model.cost_}" in shell.run("export m -o Birds.zip").stdout
    ZipFile("own.zip", "w").close()
    assert "no Arduino library that jointfit wrote" in shell.fail("export m -o own.zip")
    assert "cannot be called" in shell.fail("export m -o 'my birds.zip'")


def test_a_chip_without_a_limit_is_refused(shell):
    assert "--chip needs a limit" in shell.fail("fit birds.csv -t kind -o m --chip avr")
