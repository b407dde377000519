import io
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import jointfit
from jointfit.cli import main

RIDGE = "--steps Ridge --holdout 0"
DAYS = pd.Timestamp("2022-01-03") + pd.to_timedelta(np.arange(60) * 11, "D")
PRICES = np.random.default_rng(0).integers(500, 4000, 60)


def write_sales(shell, days=DAYS, form="%Y-%m-%d", price=str):
    sold = PRICES + 500 * (DAYS.day_of_week > 4)
    rows = zip(days.strftime(form), map(price, PRICES), sold, strict=True)
    shell.write("t.csv", [["day", "price", "sold"], *rows])


@pytest.mark.parametrize(
    ("form", "price", "flags"),
    [
        ("%d/%m/%Y", "R$ {:.2f}".format, ""),
        ("%d %B %Y", "{} euros".format, ""),
        ("%m/%d/%y 0:00", "${:,}".format, ""),
        ("%Y%m%d", "{:,}".format, "--decimal ."),
        ("%d.%m.%Y", lambda price: f"{price:,} €".replace(",", "."), "--decimal ,"),
        ("day %j of %Y", str, "--date-format 'day %j of %Y'"),
    ],
)
def test_dates_and_amounts_in_another_form_give_the_same_model(shell, form, price, flags):
    def run():
        result = shell.run(f"fit t.csv -t sold {RIDGE} {flags} -o m")
        assert re.search(r"numeric: +price.*\n  dates: +day", result.stdout)
        return shell.table(f"predict m t.csv {flags}")

    write_sales(shell)
    expected = run()
    write_sales(shell, form=form, price=price)
    assert run() == expected


@pytest.mark.parametrize(
    ("form", "start", "step"), [("serial", 44564, 1), ("%s", 1641168000, 86400)]
)
def test_dates_as_counts_are_pointed_out_and_can_be_read(shell, form, start, step):
    write_sales(shell)
    shell.run(f"fit t.csv -t sold {RIDGE} -o m")
    expected = shell.table("predict m t.csv")
    pd.read_csv("t.csv").assign(day=start + np.arange(60) * 11 * step).to_csv("t.csv", index=False)
    flags = f"--date 'day' with --date-format {form}"
    assert flags in shell.run(f"fit t.csv -t sold {RIDGE} -o m").stderr
    shell.run(f"fit t.csv -t sold {RIDGE} {flags.replace(' with', '')} -o m")
    assert shell.table("predict m t.csv") == expected


def test_ambiguous_dates_name_the_options_and_the_model_remembers_them(shell):
    early = pd.DatetimeIndex([day.replace(day=1 + day.day % 12) for day in DAYS])
    write_sales(shell, early, "%d/%m/%Y")
    for flag in "", "--date day", "--order-by day":
        message = shell.fail(f"fit t.csv -t sold {flag} -o m")
        assert re.search("'day'.* --date-format %d/%m/%Y or --date-format %m/%d/%Y", message)
    shell.run(f"fit t.csv -t sold {RIDGE} --categorical day -o m")
    shell.run(f"fit t.csv -t sold {RIDGE} --date-format %d/%m/%Y -o m")
    expected = shell.table("predict m t.csv")
    write_sales(shell, early)
    assert shell.table("predict m t.csv") == expected
    write_sales(shell, early, "%m/%d/%Y")
    assert shell.table("predict m t.csv --date-format %m/%d/%Y") == expected
    write_sales(shell, DAYS, "%m/%d/%Y")
    assert re.search("row 3 .*'01/14/2022'.*Pass --date-format %m/", shell.fail("predict m t.csv"))


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("2022-01-14", "soon", "row 3 of column 'day' holds 'soon', which is not a date"),
        ("2022-01-14", "2022-02-30", "row 3 of column 'day'"),
        (f",{PRICES[1]},", ",12 kg,", "row 3 of column 'price' holds '12 kg'.*one unit"),
        (f",{PRICES[1]},", ',"1,200",', "--decimal ',' if .* or --decimal '.' if it groups"),
    ],
)
def test_a_stray_cell_is_refused_with_its_row(shell, old, new, pattern):
    write_sales(shell)
    shell.write("t.csv", Path("t.csv").read_text().replace(old, new))
    assert re.search(pattern, shell.fail("fit t.csv -t sold -o m"))


def test_a_model_from_python_reads_dates_units_and_text_from_a_file(shell):
    write_sales(shell, form="%d/%m/%Y", price="{} g".format)
    sales, birds = pd.read_csv("t.csv"), pd.read_csv("birds.csv")
    shell.write("notes.csv", [row[4:5] for row in shell.rows])
    for X, path in (sales[["day", "price"]], "t.csv"), (birds.note, "notes.csv"):
        model = jointfit.JointRegressor(max_iter=0, max_time=0).fit(X, sales.sold)
        jointfit.save(model, "m")
        found = np.array(shell.table(f"predict m {path}")[1:], float)[:, 0]
        np.testing.assert_allclose(found, model.predict(X))


def test_points_that_may_group_thousands_are_refused_until_the_mark_is_named(shell):
    write_sales(shell)
    shell.run(f"fit t.csv -t sold {RIDGE} -o m")
    expected = shell.table("predict m t.csv")
    write_sales(shell, price=lambda price: f"{price:,}".replace(",", "."))
    for line in f"fit t.csv -t sold {RIDGE} -o m", "predict m t.csv":
        assert re.search("row 2 of column 'price'.*--decimal ','", shell.fail(line))
    shell.run(f"fit t.csv -t sold {RIDGE} --decimal . -o m")
    shell.run("predict m t.csv")
    shell.run(f"fit t.csv -t sold {RIDGE} --decimal , -o m")
    assert shell.table("predict m t.csv --decimal ,") == expected
    shell.write("one.csv", [["day", "price"], ["2022-01-03", "1.234"]])
    assert "'1.234'" in shell.fail("predict m one.csv")


def test_the_index_that_pandas_saves_is_no_feature(shell):
    frame = pd.read_csv("birds.csv")[["mass", "kind"]].sample(frac=1, random_state=0)
    for table in pd.concat([frame, frame]), frame.rename_axis("bird"):
        table.to_parquet("t.parquet")
        shell.run("fit t.parquet -t kind --steps RidgeClassifier -o m")
        assert [*jointfit.load("m").kinds] == ["mass"]
    frame.to_csv("t.csv")
    assert "it has no name" in shell.run("fit t.csv -t kind --steps RidgeClassifier -o m").stdout


def test_durations_are_seconds_whatever_unit_a_file_has(shell):
    waits = pd.to_timedelta([None, *PRICES[1:]], "s")
    frame = pd.DataFrame({"wait": waits, "sold": [None, *PRICES[1:]]})
    for unit in "ns", "ms":
        frame.astype({"wait": f"timedelta64[{unit}]"}).to_parquet(f"{unit}.parquet")
    shell.run("fit ns.parquet -t sold --steps LinearRegression -o m")
    found = np.array(shell.table("predict m ms.parquet")[2:], float)[:, 0]
    np.testing.assert_allclose(found, PRICES[1:])
    np.testing.assert_allclose(jointfit.load("m").predict(frame)[1:], PRICES[1:])
    # An older model learned the bare counts, and is still given those.
    older = jointfit.load("m")
    del older._reads_seconds
    jointfit.save(older, "m")
    found = np.array(shell.table("predict m ms.parquet")[2:], float)[:, 0]
    np.testing.assert_allclose(found, 1000 * PRICES[1:])
    with pytest.raises(ValueError, match="column 'wait'"):
        older.predict(frame)


def test_kept_cells_of_a_csv_file_are_unchanged(shell):
    cells = [" 007 ", "NA", "e\u0301", "1.50", "two\n\nlines", "", "1e3"]
    shell.write(
        "t.csv", [[cell, *row] for cell, row in zip(["id", *cells], shell.rows, strict=False)]
    )
    assert [row[0] for row in shell.table("predict birds.model t.csv --keep ID")] == ["id", *cells]


def test_kept_cells_of_a_parquet_file_keep_their_values_and_types(shell):
    kept = """nullif(1234567890123456000 + row, 1234567890123456002) AS id, ' a' AS padded,
        (row + 0.1)::DECIMAL(30, 20) AS exact, DATE '2024-01-02' AS day, {'k': [row, NULL]} AS nest,
        nullif(row, row)::VARCHAR AS nothing"""
    duckdb.sql(f"COPY (SELECT {kept}, * FROM 'birds.csv') TO 't.parquet'")
    names = ["id", "padded", "exact", "day", "nest", "nothing"]
    line = "predict birds.model t.parquet" + "".join(f" --keep {name}" for name in names)
    ids = [row[0] for row in shell.table(line)[1:4]]
    assert ids == ["1234567890123456001", "", "1234567890123456003"]
    shell.run(f"{line} -o out.parquet")
    before, after = (duckdb.read_parquet(f"{f}.parquet").select(*names) for f in ("t", "out"))
    assert (after.types, after.fetchall()) == (before.types, before.fetchall())
    duckdb.sql("COPY (FROM 't.parquet' UNION ALL FROM 't.parquet') TO 'twice.parquet'")
    shell.run("fit twice.parquet -t kind --categorical id --steps RidgeClassifier --holdout 0 -o m")
    assert len(jointfit.load("m")._categories()["id"]) == 60


def test_parquet_columns_that_differ_only_in_case_keep_their_names(shell):
    duckdb.sql(
        "COPY (SELECT {'n': [1]} AS s, mass, row AS Mzss, kind FROM 'birds.csv') TO 't.parquet'"
    )
    shell.write("t.parquet", Path("t.parquet").read_bytes().replace(b"Mzss", b"Mass"))
    shell.run("fit t.parquet -t kind --drop s --numeric Mass --steps RidgeClassifier -o m")
    assert [*jointfit.load("m").kinds] == ["mass", "Mass"]
    line = "predict m t.parquet --keep Mass --keep mass"
    assert shell.table(line)[1][:2] == [shell.rows[1][0], shell.rows[1][2]]
    assert "differ only in letter case" in shell.fail(f"{line} -o out.parquet")


def test_a_step_that_needs_dense_features_gets_them_beside_text(shell):
    shell.run("fit birds.csv -t kind --steps 'HistGradientBoostingClassifier(max_iter=2)' -o m")
    assert jointfit.load("m").kinds["note"] == "text"


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_cell_of_megabytes_is_read(shell, separator):
    long = [*shell.rows[1][:4], 'a, "b"\t' * 400_000, "no"]
    shell.write("t.csv", shell.text([*shell.rows, *shell.rows[1:], long], delimiter=separator))
    kept = shell.run("predict birds.model t.csv --keep note").stdout
    assert long[4].replace('"', '""') in kept


def test_a_folder_named_like_a_partition_changes_no_column(shell, monkeypatch):
    expected = shell.table("predict birds.model birds.csv")
    for folder in Path("c2=7"), Path("mass=7"):
        folder.mkdir()
        monkeypatch.setattr(tempfile, "tempdir", str(folder.resolve()))
        assert shell.table("predict birds.model birds.csv") == expected
    duckdb.sql("COPY (FROM 'birds.csv') TO 'mass=7/t.parquet'")
    assert shell.table("predict birds.model mass=7/t.parquet --keep mass")[1][0] == shell.rows[1][2]


def test_a_name_that_the_terminal_cannot_show_is_escaped(shell, monkeypatch):
    shell.rows[0][2] = "体重"
    shell.write("t.csv", shell.rows)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(shown := io.BytesIO(), "cp1252"))
    with suppress(SystemExit):
        main(["fit", "t.csv", "-t", "kind", "--steps", "RidgeClassifier", "-o", "m"])
    assert rb"\u4f53\u91cd" in shown.getvalue()
    assert "体重" in jointfit.load("m").kinds
