import shutil
import subprocess
from pathlib import Path

import pytest

MAIN = """
#include <stdio.h>
#include "%s"
int main(void) {
    float x[BIRDS_N_FEATURES] = {%s, %s, -1};
    const char *texts[] = {"%s"};
    x[2] = birds_category_2("%s");
    return puts(birds_classes[birds_predict(x, texts)]) < 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.parametrize("output", ["b.h", "b.c"])
def test_a_header_or_a_pair_predicts_as_the_model_does(shell, output):
    printed = shell.run(f"export birds.model -o {output} --name birds").stdout
    assert "matches the model" in printed
    assert "int birds_predict(const float *x, const char *const *texts);" in printed
    assert ("birds_data" in Path("b.h").read_text()) == (output == "b.h")
    _, bill, mass, isle, note, _ = shell.rows[1]
    shell.write("main.c", MAIN % ("b.h", bill, mass, note, isle))
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", *Path().glob("b.c"), "-lm"], check=True)
    label = subprocess.check_output("./a.out", text=True).strip()
    assert [label] == shell.table("predict birds.model birds.csv")[1]


def test_c_is_not_said_to_match_unless_it_was_compared(shell, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    result = shell.run("export birds.model -o b.h --sample birds.csv")
    assert "not checked" in result.stderr
    assert "matches" not in result.stdout


def test_a_bad_name_is_refused_and_nothing_is_written(shell):
    assert "not a C identifier" in shell.fail("export birds.model -o b.c --name 2b")
    assert not [*Path().glob("b.*")]


def test_rows_are_made_up_for_a_model_with_dates(shell):
    days = [f"202{row % 3}-{row % 12 + 1:02}-{row % 28 + 1:02}" for row in range(60)]
    shell.write(
        "d.csv",
        [[day, row[2], row[5]] for day, row in zip(["day", *days], shell.rows, strict=True)],
    )
    shell.run(f"fit d.csv -t kind {shell.steps} -o m")
    assert "day: int64" in shell.run("export m -o m.onnx").stdout
