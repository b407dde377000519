import pytest

pytestmark = pytest.mark.filterwarnings("ignore:The C was not checked")


@pytest.mark.parametrize("options", ["--task outliers", "-t kind --budget 300"])
def test_an_odd_row_is_marked_and_the_report_names_its_column(options, shell):
    for at, row in enumerate(shell.rows):
        row[4] = f"2024-{1 + at * 7 % 12:02}-15" if at else "day"
    shell.write("birds.csv", shell.rows)
    printed = shell.run(f"fit birds.csv {options} --reject 0.1 -o m").stdout
    assert "called ordinary" in printed or "Called unknown" in printed
    shell.rows[3][1] = "950"
    shell.write("new.csv", shell.rows)
    header, *rows = shell.table("predict m new.csv")
    known = [row[header.index("known")] for row in rows]
    assert known[2] == "0"
    assert known.count("1") >= 45
    shell.run("report m new.csv -o m.html")
    page = shell.page("m.html")
    assert "Scores and their threshold" in page.titles
    assert "set for 10% of ordinary rows" in page.text
    assert page.text.split("what makes it unusual")[1].split("\n")[3::2][:2] == [
        "4",
        "Bill length (950)",
    ]
    assert "model_score_samples" in shell.run("export m -o Birds.zip").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--task outliers -t kind", "A detector has no --target"),
        ("--task outliers", "reads no running text"),
        ("--task outliers --steps 'PCA(2)'", "a detector chooses its own"),
        ("-t mass --reject 0.02", "--reject: JointRegressor has none"),
    ],
)
def test_options_that_do_not_go_together_are_refused(options, message, shell):
    assert message in shell.fail(f"fit birds.csv -o m {options}")
