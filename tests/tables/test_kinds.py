import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jointfit.features.tables.dates import calendar_part, cycles_shown, read_dates
from jointfit.features.tables.kinds import infer
from jointfit.features.tables.numerals import read_numbers
from jointfit.features.tables.words import Notation

random = np.random.default_rng(0)
AMOUNTS = (random.gamma(2, 900, 80) * random.choice([1, 1, -1], 80)).round(2)
MOMENTS = pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(0, 2 * 10**6, 80), "min")


def column(cells):
    return np.array([*cells], object)


def in_brackets(value):
    return f"$ {value:,.2f}" if value > 0 else f"$ ({-value:,.2f})"


@pytest.mark.parametrize(
    "write",
    [
        *(form.format for form in ["{}", "R$ {:.2f}", "{:.2f} euros", "{:,.2f}", "{}%"]),
        *(form.format for form in ["USD {:,.2f}", "{}kg", "{} m2", "{} km/h", "{:e} °C"]),
        *(form.format for form in ["{} US dollars", "approx. {} kg", "{} mg/100 ml", "Rp {:.2f}"]),
        "{} sq. ft.".format,
        in_brackets,
        lambda value: f"{value:,.2f} €".replace(",", "\u202f").replace("-", "\u2212"),
        lambda value: f"CHF {value:,.2f}".replace(",", "'"),
        lambda value: f"{'-' * bool(value < 0)}£{abs(value)}",
    ],
)
def test_amounts_are_read_as_their_numbers(write):
    cells = column([*map(write, AMOUNTS), "?", None])
    reading = infer(cells)
    values, wrong = read_numbers(cells, reading.notation)
    assert (reading.kind, wrong.any()) == ("number", False)
    assert_allclose(values, [*AMOUNTS, np.nan, np.nan])


@pytest.mark.parametrize(
    ("form", "stray"),
    [
        ("{}", "12 kg"),
        ("{}", "3o0"),
        ("{}", "unknown"),
        ("{}", "1,234"),
        ("{}", "2-10"),
        ("{} kg", "12 g"),
        ("{} m", "12 ms"),
        ("${}", "€12"),
        ("{}%", "0.3"),
        ("{:,}", "12,5"),
    ],
)
def test_a_stray_cell_among_numbers_is_singled_out(form, stray):
    cells = column([stray, *map(form.format, AMOUNTS)])
    reading = infer(cells)
    assert reading.kind == "number"
    assert np.flatnonzero(read_numbers(cells, reading.notation)[1]).tolist() == [0]


def test_one_new_cell_is_read_as_the_training_rows_were():
    notation = infer(column(f"{value:,.2f} kg" for value in AMOUNTS)).notation
    for cell in "1,234 kg", "1234":
        assert read_numbers(column([cell]), notation)[0] == 1234
    assert read_numbers(column(["1234 g"]), notation)[1].all()
    assert read_numbers(column(["1234 kg"]), Notation())[1].all()


@pytest.mark.parametrize(
    "values",
    [
        ["1"] * 8 + ["2-10"],
        ["0", "1", "2", "3+"],
        ["1", "1", "Over 100"],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["2", "3", "4", "more"],
        ["2", "3", "4", "5more"],
        ["1", "2 kids", "3 kids"],
        ["1st", "2nd", "3rd"],
        ["Q1", "Q2", "Q3"],
        ["v1.4", "v1.5", "v2.0"],
        [f"{letter}1{number}.9" for letter in "EJK" for number in range(9)],
        [f"Store {number}" for number in range(40)],
        [f"+1 415 555 20{number}" for number in range(10, 20)],
        [f"{row}{seat}" for row in range(9) for seat in "ABCDEF"],
        [f"C{number}" for number in range(40)],
        ["01234", "90210", "10001"],
        ["2010-11", "2011-12", "2012-13"],
        ["1.0.3", "2.1.0", "1.2.1"],
        ["March", "April", "May"],
        ["I do not agree at all", "I agree with all of it"],
    ],
    ids=lambda values: values[-1],
)
def test_bands_codes_and_answers_are_categories(values):
    reading = infer(column(values * 30))
    assert (reading.kind, reading.doubt) == ("category", "")


def test_zero_needs_no_unit_among_few_numbers():
    assert infer(column(["0"] * 90 + ["5%", "10%"] * 9)).kind == "number"


def test_a_slip_among_few_numbers_is_pointed_out():
    assert "'tree'" in infer(column([*"1234" * 20, "tree"])).doubt


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y"),
        *("%m/%d/%y", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%A, %B %d, %Y", "%Y-%m-%dT%H:%M:%SZ"),
        *("%Y-%m-%d %H:%M:%S.%f", "%m/%d/%Y %I:%M %p", "%d/%m/%Y %H:%M", "%Y-%m-%d %H:%M UTC"),
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y年%m月%d日",
        "%Y-%m-%d %I:%M %p EST",
        "%d.%m.%Y %H:%M:%S,%f +0000",
        "%b %d %Y %I:%M:%S%p",
    ],
)
def test_dates_are_read_in_their_usual_forms(form):
    cells = column([*MOMENTS.strftime(form), ""])
    reading = infer(cells)
    dates, wrong = read_dates(cells, reading.notation.date_format)
    assert (reading.kind, wrong.any()) == ("date", False)
    assert_array_equal(dates[:-1], MOMENTS if "%M" in form else MOMENTS.normalize())
    assert np.isnat(dates[-1])


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series(MOMENTS),
        pd.Series(
            MOMENTS.tz_localize("UTC").tz_convert(datetime.timezone(datetime.timedelta(hours=9)))
        ),
        column((MOMENTS + pd.Timedelta("2h")).strftime("%d.%m.%Y %H:%M +02:00")),
        column((MOMENTS + pd.Timedelta("2h")).strftime("%d %B %Y %H:%M+02")),
        column(MOMENTS.to_pydatetime()),
    ],
)
def test_a_moment_is_the_same_in_any_type_and_zone(cells):
    reading = infer(cells)
    assert reading.kind == "date"
    assert_array_equal(read_dates(cells, reading.notation.date_format)[0], MOMENTS)


def test_a_time_alone_has_only_its_hour_and_a_month_no_weekday():
    times = read_dates(column(MOMENTS.time))[0]
    assert_array_equal(calendar_part(times, "hour"), MOMENTS.hour)
    assert cycles_shown(times) == ("hour",)
    assert cycles_shown(read_dates(column(MOMENTS.strftime("%b %Y")))[0]) == ("month",)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%y-%m-%d"])
def test_ambiguous_dates_are_not_read_until_a_format_is_given(form):
    days = MOMENTS[MOMENTS.day <= (12 if "%Y" in form else 28)].normalize()
    cells = column(days.strftime(form))
    assert form.replace("-", "/") in infer(cells).rivals
    assert read_dates(cells)[1].any()
    assert_array_equal(
        read_dates(cells, infer(cells, formats=[form]).notation.date_format)[0], days
    )


@pytest.mark.parametrize("first", ["2024-03-25", "25/03/2024"])
def test_no_cell_is_read_as_the_time_of_the_run(first):
    assert read_dates(column([first, "today", "now"]))[1].tolist() == [False, True, True]


def test_a_cell_is_read_without_regard_to_the_cell_before_it():
    cells = ["2024-01-01 10:00+05:00", "2024-01-01 10:00", "19:27+02", "19:28", "9999-12-31"]
    expected = ["2024-01-01T05", "2024-01-01T10", "1970-01-01T17:27", "1970-01-01T19:28", cells[4]]
    assert_array_equal(read_dates(column(cells))[0], np.array(expected, "datetime64[s]"))


def test_a_date_in_the_other_order_is_never_turned_round():
    assert read_dates(column(["03/04/2024", "25/04/2024"]), "%m/%d/%Y")[1].tolist() == [False, True]


def test_the_parts_of_a_date_are_those_of_the_calendar():
    dates = random.integers(-(10**10), 10**10, 300).astype("datetime64[s]")
    expected = [(d.month, d.weekday(), d.hour) for d in dates.tolist()]
    found = [calendar_part(dates, part) for part in ("month", "weekday", "hour")]
    assert_array_equal(np.transpose(found), expected)
