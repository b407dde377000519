import csv
import gzip
import re
import unicodedata
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import jointfit

PREDICT = "predict birds.model {} --probabilities"


def decimal_commas(shell):
    return shell.text([[r[0], r[1].replace(".", ","), *r[2:]] for r in shell.rows], delimiter=";")


DIALECTS = {
    "mark.csv": lambda s: "\ufeff" + s.text(s.rows, quoting=csv.QUOTE_ALL),
    "windows.CSV": lambda s: s.text(s.rows, lineterminator="\r\n"),
    "mac.csv": lambda s: s.text(s.rows, lineterminator="\r").rstrip(),
    "semicolons.csv": lambda s: "sep=;\n" + s.text(s.rows, delimiter=";"),
    "tabs.tsv.gz": lambda s: gzip.compress(s.text(s.rows, delimiter="\t").encode()),
    "gaps.csv": lambda s: s.text([[], s.rows[0], [" "], *s.rows[1:9], [""] * 6, *s.rows[9:], []]),
    "title.csv": lambda s: s.text([["kind", *[""] * 5], ["Made", "today"], [], *s.rows]),
    "header.csv": lambda s: s.text([[f" {name.upper()} " for name in s.rows[0]], *s.rows[1:]]),
    "padded.csv": lambda s: s.text([[f" {cell} " for cell in row] + [""] for row in s.rows]),
    "accents[1].csv": lambda s: unicodedata.normalize("NFD", s.text(s.rows)),
    "commas.csv --decimal ,": decimal_commas,
    "western.csv --encoding cp1252": lambda s: s.text(s.rows).encode("cp1252"),
    "wide.csv --encoding utf-16": lambda s: s.text(s.rows).encode("utf-16"),
    "colons.csv --separator :": lambda s: s.text(s.rows, delimiter=":"),
}


@pytest.mark.parametrize("table", DIALECTS)
def test_a_table_in_another_dialect_gives_the_same_predictions_and_model(shell, table):
    shell.write(table.split()[0], DIALECTS[table](shell))
    expected = shell.table(PREDICT.format("birds.csv"))
    assert shell.table(PREDICT.format(table)) == expected
    shell.run(f"fit {table} -t kind {shell.steps} -o birds.model")
    assert shell.table(PREDICT.format("birds.csv")) == expected


def test_parquet_is_read_and_written_with_its_labels_as_strings(shell):
    types = "types = {'kind': 'VARCHAR'}, nullstr = 'NA'"
    duckdb.sql(f"COPY (FROM read_csv('birds.csv', {types})) TO 'b[1].parquet'")
    expected = shell.table(PREDICT.format("birds.csv"))
    shell.run(f"fit b[1].parquet -t kind {shell.steps} -o birds.model")
    assert shell.table(PREDICT.format("b[1].parquet")) == expected
    shell.run("predict birds.model birds.csv -o out.parquet")
    assert duckdb.sql("FROM 'out.parquet'").fetchall() == [(row[0],) for row in expected[1:]]


def test_columns_are_matched_by_name_and_rows_keep_their_order(shell):
    expected = shell.table("predict birds.model birds.csv --keep row")
    assert expected == [["row", "prediction"], *([row[0], row[-1]] for row in shell.rows[1:])]
    turned = [["extra", *row[-2::-1]] for row in [shell.rows[0], *shell.rows[:0:-1]]]
    shell.write("turned.csv", turned)
    shell.run("predict birds.model turned.csv --keep row -o out.tsv.gz")
    with gzip.open("out.tsv.gz", "rt") as file:
        assert [*csv.reader(file, delimiter="\t")][:0:-1] == expected[1:]


def test_quotes_in_unquoted_tab_separated_text_are_kept(shell):
    rows = [[*row[:4], f'"{row[4]}', row[5]] for row in shell.rows[1:]]
    shell.write("t.tsv", "\n".join("\t".join(row) for row in [shell.rows[0], *rows]))
    kept = shell.table("predict birds.model t.tsv --keep note")
    assert [row[0] for row in kept[1:]] == [row[4] for row in rows]


def with_cell(row, column, cell):
    def content(shell):
        rows = [[*r[:4], r[4].replace(",", ""), r[5]] for r in shell.rows]
        rows[row - 2][column] = cell
        return "\n" + "\n".join(map(",".join, rows))

    return content


BROKEN = {
    "commas.csv": (decimal_commas, "row 2 of column 'Bill length' .* --decimal ','"),
    "western.csv": (lambda s: s.text(s.rows).encode("cp1252"), "--encoding"),
    "typo.csv": (with_cell(9, 2, "3o00"), "row 9 of column 'mass' holds '3o00'"),
    "unit.csv": (lambda s: re.sub(r",(35\d\d),", r",\1 g,", s.text(s.rows)), "'mass'.*one unit"),
    "infinite.csv": (with_cell(9, 2, "inf"), "row 9 of column 'mass'"),
    "long.csv": (with_cell(9, 3, "a,b"), "row 9 has more cells"),
    "quote.csv": (with_cell(9, 3, '"Ness'), "row 9 has a quote"),
    "footer.csv": (lambda s: s.text([*s.rows, ["60 birds"]]), "row 62 .*'60 birds'"),
    "twice.csv": (with_cell(2, 0, "mass"), "2 columns are named 'mass'"),
    "empty.csv": (lambda s: "", "empty"),
    "header.csv": (lambda s: s.rows[:1], "no rows"),
    "cut.csv.gz": (lambda s: gzip.compress(s.text(s.rows).encode())[:-20], "gzip"),
    "cut.parquet": (lambda s: b"PAR1", "Parquet"),
    "book.xlsx": (lambda s: b"PK", "as CSV"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_table_gets_one_line_and_harms_no_file(shell, name):
    content, pattern = BROKEN[name]
    shell.write(name, content(shell))
    shell.write("old", "kept")
    for command in f"fit {name} -t kind", f"predict birds.model {name}":
        assert re.search(f"{name}: .*{pattern}", shell.fail(f"{command} -o old --force"))
    assert Path("old").read_text() == "kept"


def test_fit_leaves_out_a_row_of_totals_and_points_out_slips_in_labels_and_categories(shell):
    shell.rows[3][3], shell.rows[4][5] = "NESS", "no."
    shell.write("t.csv", [*shell.rows, ["Total", "2760", "190000", "", "", "60"]])
    result = shell.run(f"fit t.csv -t kind {shell.steps} -o m")
    assert "Read 60 rows." in result.stdout
    assert "isle (some values differ only in letter case)" in result.stdout
    assert "row 62 starts with 'Total'" in result.stderr
    assert "1 class(es) with a single row, first 'no.' in row 5" in result.stderr


def test_short_rows_and_new_categories_are_predicted_with_a_warning(shell):
    shell.rows[3][3], shell.rows[4][3], shell.rows[5] = "Atlantis", "NESS", shell.rows[5][:4]
    shell.write("new.csv", [*shell.rows[:9], [], *shell.rows[9:]])
    result = shell.run("predict birds.model new.csv")
    assert len(result.stdout.splitlines()) == 61
    short, empty, new = result.stderr.splitlines()
    assert "empty rows, first row 10" in empty
    assert "first row 6" in short
    assert "1 cell(s) that training saw once or never, first 'Atlantis' in row 4" in new


def with_two_words(shell, space):
    """Return the birds with nests, isles and kinds whose words are parted by `space(row)`."""
    rows = [["nest", *shell.rows[0][1:]]]
    for at, (_, bill, mass, _, note, kind) in enumerate(shell.rows[1:]):
        names = f"nest {'abcdef'[at // 10]}", f"Great {'ABC'[at % 3]}", f"kind {kind}"
        nest, isle, kind = (name.replace(" ", space(at)) for name in names)
        rows.append([nest, bill, mass, isle, note, kind])
    return rows


@pytest.mark.parametrize("space", ["\u00a0", "\u202f"])
def test_stray_no_break_spaces_make_no_new_category_class_or_group(shell, space):
    shell.write("plain.csv", with_two_words(shell, lambda at: " "))
    shell.write("stray.csv", with_two_words(shell, lambda at: " " if at % 7 else space))
    fit = f"fit {{}} -t kind --group nest {shell.steps} -o birds.model"
    shell.run(fit.format("plain.csv"))
    expected = shell.table(PREDICT.format("plain.csv"))
    shell.run(fit.format("stray.csv"))
    assert shell.table(PREDICT.format("stray.csv")) == expected


@pytest.mark.parametrize(("trained", "given"), [(" ", "\u00a0"), ("\u00a0", " ")])
def test_new_rows_are_matched_to_the_spaces_that_training_saw(shell, trained, given):
    shell.write("old.csv", with_two_words(shell, lambda at: trained))
    shell.write("new.csv", with_two_words(shell, lambda at: given))
    shell.run(f"fit old.csv -t kind --drop nest {shell.steps} -o birds.model")
    predicted = shell.table(PREDICT.format("new.csv"))
    assert predicted == shell.table(PREDICT.format("old.csv"))
    assert predicted[1][0].startswith(f"kind{trained}")
    shell.run("report birds.model new.csv -o page.html")
    assert f"kind{given}007" not in shell.page("page.html").text


def test_a_frame_with_decomposed_accents_has_the_same_categories(shell):
    model, frame = jointfit.load("birds.model"), pd.read_csv("birds.csv")
    decomposed = frame.assign(isle=frame["isle"].str.normalize("NFD"))
    assert (model.predict_proba(decomposed) == model.predict_proba(frame)).all()


def test_held_out_rows_are_scored_with_the_categories_that_predict_would_see(shell):
    rows = [[day, "abc"[day % 3] + "x", "abc"[day % 3]] for day in range(100)]
    rows[80:] = [[day, isle.upper(), kind] for day, isle, kind in rows[80:]]
    shell.write("t.csv", [["order", "isle", "kind"], *rows])
    result = shell.run(f"fit t.csv -t kind --order-by order --drop order {shell.steps} -o m")
    assert re.search(r"joint fit +100.0%", result.stdout)
