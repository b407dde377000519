import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import jointfit
from jointfit.cli import main

STEPS = "[Filters(2), LogisticRegression()]"
FIT = f'-t state --window 16 --hop 8 --estimator "JointClassifier({STEPS}, max_iter=0)"'


def log(n_rows=1200, seed=0):
    """A machine that shakes for every other 100 rows, logged at 50 Hz by one of four people."""
    random, at = np.random.default_rng(seed), np.arange(n_rows)
    shakes = at // 100 % 2 == 1
    x, y = np.rint(random.normal([0, 900], np.where(shakes, 200, 10)[:, None], (n_rows, 2))).T
    state = np.where(shakes, "shake", "idle")
    columns = {"time_ms": 20 * at, "x": x.astype(int), "y": y.astype(int), "state": state}
    return pd.DataFrame(columns | {"person": at // 300})


@pytest.fixture(scope="session")
def log_model(tmp_path_factory):
    log().to_csv(path := tmp_path_factory.mktemp("log") / "log.csv", index=False)
    options = ["--estimator", f"JointClassifier({STEPS}, max_iter=0)", "-o", f"{path}.model"]
    result = CliRunner().invoke(main, ["fit", str(path), *FIT.split()[:6], *options])
    assert result.exit_code == 0, result.stderr
    return path.with_suffix(".csv.model").read_bytes()


@pytest.fixture
def shell(shell, log_model):
    shell.write("log.model", log_model)
    log().to_csv("log.csv", index=False)
    return shell


def spans(shell, frame, model="log.model"):
    frame.to_csv("new.csv", index=False)
    return [(int(a), int(b)) for a, b, _ in shell.table(f"predict {model} new.csv")[1:]]


def test_the_model_predicts_each_window_of_a_new_log_as_python_does(shell):
    (new := log(410, seed=1)).drop(columns="state")[["y", "time_ms", "x"]].to_csv("new.csv")
    header, *rows = shell.table("predict log.model new.csv --keep time_ms")
    times, first, last, predicted = np.array(rows).T
    assert header == ["time_ms", "first_row", "last_row", "prediction"]
    assert_array_equal(first.astype(int), np.arange(2, 397, 8))
    assert_array_equal(last.astype(int), np.arange(17, 412, 8))
    assert_array_equal(times.astype(int), new["time_ms"][15::8])
    model, X = jointfit.load("log.model"), jointfit.windows(new[["x", "y"]], length=16, hop=8)[0]
    assert_array_equal(predicted, model.estimator_.predict(X))
    assert_array_equal(predicted, model.predict(new))
    assert model.encode(new).dtype == np.int16
    assert np.mean(predicted == new["state"][8:403:8]) > 0.9


@pytest.mark.parametrize(
    ("column", "note"),
    [
        ({"t": np.arange(1200) / 50 + 1.7e9}, "t (the time)"),
        ({"when": pd.date_range("2024-02-01", periods=1200, freq="20ms")}, "when (the time)"),
        ({"when": [f"01/02/2024 09:00:{at // 50:02}" for at in range(1200)]}, "when (the time)"),
        ({"when": [f"9:00:{at / 50:06.3f}" for at in range(1200)]}, "when (the time)"),
        ({"day": np.repeat(["2024-03-14", "2024-03-15"], 600)}, "day (the time)"),
        ({"packet": np.arange(1200) % 256}, "packet (it counts"),
        ({"subject": np.arange(1200) // 300}, "subject (it seldom changes"),
        ({"device": "left"}, "device (not numbers)"),
    ],
)
def test_times_counters_and_names_are_no_channels(shell, column, note):
    log()[["x", "y", "state"]].assign(**column).to_csv("other.csv", index=False)
    printed = shell.run(f"fit other.csv {FIT} -o model").stdout
    assert "channels:    x, y\n" in printed
    assert note in printed
    assert "from 12 unbroken" in printed
    rate = jointfit.load("model").rate_
    assert rate == (pytest.approx(50, rel=0.05) if "when" in column else None)


def test_a_channel_may_be_called_time_or_be_named_as_numeric(shell):
    log().rename(columns={"y": "echo_time"}).to_csv("other.csv", index=False)
    assert "channels:    x, echo_time\n" in shell.run(f"fit other.csv {FIT} -o model").stdout
    printed = shell.run(f"fit log.csv {FIT} --drop y --numeric person -o model").stdout
    assert "channels:    x, person\n" in printed


def test_no_window_crosses_a_pause_a_restart_or_a_gap(shell):
    new = log(120)
    new.loc[20:, "time_ms"] += 5000
    new.loc[60:, "time_ms"] -= 6200
    new["x"] = new["x"].mask(new.index == 90)
    assert [first - 2 for first, _ in spans(shell, new)] == [0, 20, 28, 36, 44, 60, 68, 91, 99]
    assert "first 'x' in row 92" in shell.run("predict log.model new.csv").stderr


def test_samples_that_arrive_in_bursts_are_one_recording(shell):
    bursts = log(200).assign(time_ms=np.arange(200) // 10 * 200 + np.arange(200) % 10)
    assert spans(shell, bursts) == spans(shell, log(200))


def test_another_rate_gets_a_warning(shell):
    log(200).assign(time_ms=10 * np.arange(200)).to_csv("new.csv", index=False)
    assert "by 10 a row, and in training by 20" in shell.run("predict log.model new.csv").stderr
    assert not shell.run("predict log.model log.csv").stderr


def test_samples_in_other_units_get_a_warning(shell):
    log(200).eval("x = x / 1000").eval("y = y / 1000").to_csv("new.csv", index=False)
    assert "other units than in training" in shell.run("predict log.model new.csv").stderr


def test_the_last_windows_of_each_class_are_scored_and_share_no_row_with_training(shell):
    log().assign(state=np.repeat(["idle", "shake"], 600)).to_csv("two.csv", index=False)
    # Each class has 74 windows. 15 are held out, and one more overlaps them.
    assert "to 116 windows, holding out the last" in shell.run(f"fit two.csv {FIT} -o model").stdout
    assert_array_equal(jointfit.load("model")._held_out["rows"], np.r_[59:74, 133:148])


def test_groups_are_held_out_whole_and_end_windows(shell):
    assert "whole groups of 'person'" in shell.run(f"fit log.csv {FIT} --group person -o m").stdout
    assert len(set(jointfit.load("m")._held_out["rows"] // 33)) == 1
    assert spans(shell, log(40).assign(person=np.arange(40) // 20), "m") == [(2, 17), (22, 37)]
    log().assign(person=log()["state"]).to_csv("two.csv", index=False)
    assert "can be spared" in shell.run(f"fit two.csv {FIT} --group person -o m").stdout


def test_unlabelled_rows_are_in_no_window_and_a_number_is_that_of_the_last_row(shell):
    frame = log().assign(state=np.where(np.arange(1200) < 1000, np.arange(1200) / 7, np.nan))
    frame.to_csv("numbers.csv", index=False)
    steps = STEPS.replace("LogisticRegression", "DummyRegressor")
    options = f'--window 16 --holdout 0 --estimator "JointRegressor({steps}, max_iter=0)"'
    assert "Cut 62 windows" in shell.run(f"fit numbers.csv -t state {options} -o model").stdout
    assert jointfit.load("model").predict(frame)[0] == pytest.approx(frame.state[15:992:16].mean())


def test_the_report_scores_the_held_out_windows_and_draws_channels_and_filters(shell):
    shell.run("report log.model log.csv -o page.html")
    page = shell.page("page.html")
    assert "only the 26 of its 132 windows that were held out" in page.text
    assert {"Columns that the model relies on", "x", "y"} <= set(page.drawn)
    assert any(title.startswith("2 learned filters") for title in page.titles)
    log(400, seed=1).to_csv("new.csv", index=False)
    shell.run("report log.model new.csv -o page.html")
    assert "show 44 windows" in shell.page("page.html").text


@pytest.mark.parametrize("options", ["-o model.h", "-o model.onnx --sample log.csv"])
def test_an_export_takes_a_window(shell, options, compiler):
    printed = shell.run(f"export log.model {options}").stdout
    assert "which matches the model" in printed
    assert "16 samples of x, y, in that order" in printed
    if ".h" in options:
        assert 'channel 1: "y"' in Path("model.h").read_text()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, "--window 101", "has 100. Most end at a change of 'state'. Lower --window"),
        (lambda f: f, "--window 2000", "it has 1200 rows, and a window has 2000"),
        (lambda f: f.assign(person=f.index % 2), "--group person", "a change of 'person'"),
        (lambda f: f.assign(x=f.x.mask(f.index % 9 == 0)), "", "an empty cell in 'x'"),
        (lambda f: f.assign(state=f.state.where(f.index % 9 > 0)), "", "a row with no target"),
        (lambda f: f.assign(state=np.where(f.index > 5, "a", "b")), "", "such as 'b', never last"),
        (lambda f: f.assign(x=f.x.astype(str).mask(f.index == 7, "ERR")), "", "row 9 of column"),
        (lambda f: f.assign(x=f.x.astype(str).where(f.index % 3 == 1, "ovf")), "", "holds 'ovf'"),
        (lambda f: f[::-1], "", "runs backwards"),
        (lambda f: f.sample(frac=1, random_state=0), "", "not in order of 'time_ms'"),
        (lambda f: f.drop(columns=["x", "y"]), "", "no column is left as a channel"),
        (lambda f: f, "--shuffle", "Leave out --shuffle"),
        (lambda f: f, "--estimator 'TraceNormClassifier()'", "needs a joint classifier"),
        (lambda f: f, "--estimator 'JointClassifier([SVC()])'", "must read windows"),
    ],
)
def test_a_log_that_cannot_be_fitted_is_told_why(shell, change, options, message):
    change(log()).to_csv("bad.csv", index=False)
    assert message in shell.fail(f"fit bad.csv {FIT} {options} -o model")


def test_a_log_that_cannot_be_predicted_is_told_why(shell):
    log().drop(columns="y").to_csv("bad.csv", index=False)
    assert "there is no column 'y'" in shell.fail("predict log.model bad.csv")
    log(9).to_csv("bad.csv", index=False)
    assert "it has 9 rows, and a window has 16" in shell.fail("predict log.model bad.csv")
    assert "Add --window" in shell.fail("fit log.csv -t state --hop 8 -o model")


def test_a_detector_of_windows_names_the_channel_that_is_unusual(shell):
    log().query("state == 'idle'")[["x", "y"]].to_csv("idle.csv", index=False)
    shell.run("fit idle.csv --task outliers --window 16 --hop 4 -o model")
    new = log(96, seed=1)
    new.loc[80:, "y"] *= np.resize([1, 2], 16)
    new.to_csv("new.csv", index=False)
    *_, last = shell.table("predict model new.csv")
    assert last[:3] == ["82", "97", "0"]
    shell.run("report model new.csv -o page.html")
    assert re.search(r"Unusual windows.*\n82\s+-[\d.]+\s+y\n", shell.page("page.html").text, re.S)
