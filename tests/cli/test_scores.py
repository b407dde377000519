import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import jointfit
from jointfit import losses
from jointfit.cli import literals
from jointfit.cli.holdout import hold_out

LINEAR = "--steps LogisticRegression"


@pytest.fixture
def claims(shell):
    """Write claims.csv, in which the rare class sorts first and rows are not in order of time."""
    random = np.random.default_rng(0)
    size = random.normal(size=300).round(3)
    frame = pd.DataFrame(
        {
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 99, 300), "D"),
            "shop": random.choice([f"s{shop}" for shop in range(20)], 300),
            "size": size,
            "y": np.where(size + 0.7 * random.normal(size=300) > 1.3, "fraud", "ok"),
        }
    )
    frame.to_csv("claims.csv", index=False, date_format="%d/%m/%Y")
    return frame


def held_out(frame):
    model = jointfit.load("m")
    return model, frame.iloc[model._held_out["rows"]]


def printed(result, measure):
    return float(re.search(rf"\n  {measure} +(-?[\d.]+)", result.stdout)[1])


def test_a_rare_class_gets_scores_and_pictures_of_its_own(shell, claims):
    result = shell.run(f"fit claims.csv -t y {LINEAR} --metric f1 -o m")
    model, rows = held_out(claims)
    truth, found, chance = (
        rows.y == "fraud",
        model.predict(rows) == "fraud",
        model.predict_proba(rows)[:, 0],
    )
    expected = {
        "f1": metrics.f1_score(truth, found),
        "AUC": metrics.roc_auc_score(truth, chance),
        "average precision": metrics.average_precision_score(truth, chance),
        "precision": metrics.precision_score(truth, found),
        "recall": metrics.recall_score(truth, found),
    }
    assert {name: printed(result, name) for name in expected} == pytest.approx(expected, abs=6e-4)
    assert "rare class 'fraud'" in result.stdout
    assert "no clear gain" not in result.stdout  # nothing could be trained jointly
    assert model.estimator_.scoring(model, rows, rows.y) == pytest.approx(expected["f1"])
    rows.to_csv("new.csv", index=False)
    shell.run("report m new.csv -o page.html")
    page = shell.page("page.html")
    assert page.titles[:2] == ["Precision against recall", "Calibration"]
    assert "Map" not in page.titles
    assert "fall in AUC" in page.drawn
    assert page.text.count(f"{expected['AUC']:.3f}") == 2  # on these rows, and as the fit recorded


def test_rare_classes_among_several_are_averaged(shell, claims):
    claims.loc[claims["size"] < -0.5, "y"] = "small"
    claims.to_csv("claims.csv", index=False)
    result = shell.run(f"fit claims.csv -t y {LINEAR} -o m")
    model, rows = held_out(claims)
    area = metrics.roc_auc_score(rows.y, model.predict_proba(rows), multi_class="ovr")
    recall = metrics.recall_score(rows.y, model.predict(rows), average="macro")
    assert [printed(result, "AUC"), printed(result, "recall")] == pytest.approx(
        [area, recall], abs=6e-4
    )


def test_a_metric_is_printed_and_sets_the_scoring(shell, claims):
    name = "neg_mean_absolute_error"
    result = shell.run(f"fit claims.csv -t size --steps Ridge --metric {name} -o m")
    model, rows = held_out(claims)
    assert model.estimator_.scoring == name
    error = abs(model.predict(rows) - rows["size"]).mean()
    assert printed(result, name) == pytest.approx(-error, abs=6e-4)


def test_the_last_rows_are_held_out_and_also_validate(shell, claims):
    shell.run("fit claims.csv -t size --steps Ridge --order-by day -o m")
    model, rows = held_out(claims)
    earlier = claims.drop(rows.index)
    assert rows.day.min() > earlier.day.max()
    assert abs(len(rows) - 60) < 5
    assert model.kinds["day"] == "date"
    assert type(model.estimator_.cv).__name__ == "TimeSeriesSplit"
    assert hold_out(4, 0.25, 0, order=np.array([3, 9, 1, 2])).train.tolist() == [2, 3, 0]
    claims.to_csv("iso.csv", index=False)
    shell.run("report m iso.csv -o page.html")
    assert "that were held out" in shell.page("page.html").text


@pytest.mark.parametrize("options", ["", "--drop day"])
def test_rows_that_a_date_sorts_hold_out_the_last_unless_told_to_shuffle(shell, claims, options):
    claims = claims.sort_values("day", ascending=False, ignore_index=True)
    claims.to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    fit = f"fit t.csv -t size --steps Ridge {options} -o m"
    assert "holding out the last rows, since they are sorted by 'day'" in shell.run(fit).stdout
    model, rows = held_out(claims)
    assert rows.day.min() > claims.drop(rows.index).day.max()
    assert type(model.estimator_.cv).__name__ == "TimeSeriesSplit"
    shell.run(f"{fit} --shuffle")
    assert held_out(claims)[1].day.min() < claims.day.median()


def test_a_column_that_numbers_the_rows_stays_a_feature_if_it_orders_them(shell):
    shell.run(f"fit birds.csv -t kind {LINEAR} --order-by row -o m")
    model = jointfit.load("m")
    assert (model.kinds["row"], model._held_out["rows"].tolist()) == ("number", [*range(48, 60)])


def test_whole_groups_are_held_out_and_also_validate(shell, claims, monkeypatch):
    seen, fit = {}, jointfit.JointClassifier.fit
    monkeypatch.setattr(
        jointfit.JointClassifier,
        "fit",
        lambda self, X, y, groups: seen.update(groups=groups) or fit(self, X, y),
    )
    shell.run(f"fit claims.csv -t y {LINEAR} --group shop -o m")
    model, rows = held_out(claims)
    trained = claims.drop(rows.index)
    assert not set(rows.shop) & set(trained.shop)
    assert 45 < len(rows) < 75
    assert "shop" not in model.kinds
    assert (pd.factorize(seen["groups"])[0] == pd.factorize(trained.shop)[0]).all()


def test_with_an_order_too_the_groups_that_start_last_are_held_out():
    groups, order = np.array([0, 1, 2, 0, 1, 2]), np.array([1, 3, 2, 9, 4, 5])
    assert hold_out(6, 0.3, 0, order=order, groups=groups).test.tolist() == [1, 4]


def test_a_threshold_applies_to_the_rare_class(shell, claims):
    shell.run(f"fit claims.csv -t y {LINEAR} -o m")
    _, *rows = shell.table("predict m claims.csv --threshold 0.1 --probabilities")
    assert [row[0] == "fraud" for row in rows] == [float(row[1]) > 0.1 for row in rows]
    assert any(0.1 < float(row[1]) < 0.5 for row in rows)


def test_a_threshold_and_the_top_labels_apply_to_several_targets(shell, claims):
    claims.assign(a=1 * (claims.y == "ok"), b=1 * (claims["size"] > 0)).to_csv("t.csv", index=False)
    shell.run("fit t.csv -t a -t b --drop y --estimator 'TraceNormClassifier(0.03)' -o m")
    shell.run("predict m t.csv --threshold 0.8 --probabilities --top-k 1 -o out.csv")
    out = pd.read_csv("out.csv")
    assert (out.prediction_b == (out.probability_b > 0.8)).all()
    assert ((out.top_1 == "a") == (out.probability_a >= out.probability_b)).all()


def test_the_top_classes_are_in_order_of_probability(shell):
    header, *rows = shell.table("predict birds.model birds.csv --probabilities --top-k 2")
    assert header[4:] == ["top_1", "top_2"]
    for row in rows:
        order = np.argsort([-float(cell) for cell in row[1:4]])[:2]
        assert [f"probability_{name}" for name in row[4:]] == [header[1 + at] for at in order]


def test_a_report_shows_no_word_of_a_single_row(shell):
    shell.rows[1][4] += " secret"
    shell.write("t.csv", [row[4:] for row in shell.rows])
    steps = "--steps 'CountVectorizer(), LogisticRegression()'"
    shell.run(f"fit t.csv -t kind {steps} --holdout 0 -o m")
    assert "its CountVectorizer keeps" in shell.run("export m -o m.onnx").stdout
    shell.write("t.csv", [["note", "kind"], ["secret rocks", "no"], ["rocks", "no"]])
    shell.run("report m t.csv -o page.html")
    drawn = shell.page("page.html").drawn
    assert ("rocks" in drawn, "secret" in drawn) == (True, False)


def test_a_report_on_text_leads_with_the_words_that_decide(shell):
    shell.run("report birds.model birds.csv -o page.html")
    page = shell.page("page.html")
    assert page.titles[:2] == ["Top words", "Map"]
    shell.write("t.csv", [row[4:] for row in shell.rows if row[5] != "007"])
    shell.run(f"fit t.csv -t kind --text note {LINEAR} --holdout 0 -o m")
    shell.run("report m t.csv -o page.html")
    words = [text for text in shell.page("page.html").drawn if text in ("café", "rocks")]
    assert words == ["café", "rocks"]  # from the bar of the class "1.50" to that of "no"


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("fit birds.csv -t kind --metric auc -o m", "no scorer 'auc'. Did you mean roc_auc"),
        ("fit birds.csv -t kind --metric f1 -o m", "f1 does not suit.*f1_macro"),
        ("fit birds.csv -t 'bill length' --metric accuracy -o m", "does not suit this regression"),
        ("fit birds.csv -t kind --order-by isle -o m", "'isle'.*--order-by needs dates or numbers"),
        ("fit birds.csv -t kind --group ilse -o m", "Did you mean 'isle'"),
        ("fit birds.csv -t kind --group kind --holdout 0.7 -o m", "only the class .* held out"),
        ("predict birds.model birds.csv --threshold 0.3", "3 classes. Try --top-k"),
        ("predict birds.model birds.csv --top-k 4", "only 3 classes"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(shell, line, pattern):
    assert re.search(pattern, shell.fail(line))


def test_losses_and_nested_steps_parse():
    text = (
        "JointRegressor([Learner(SVR(), 2), Linear()], loss=Quantile(0.9), param_grid={'a': [SVR]})"
    )
    (model,) = literals.parse(text, "--estimator")
    assert model.loss == losses.Quantile(0.9)
    assert model.steps[0].regressor.C == model.param_grid["a"][0].C == 1


def test_a_chain_can_predict_labels(shell, claims):
    labelled = claims.assign(a=1 * (claims["size"] < -0.5), b=1 * (claims["size"] > 0))
    labelled.to_csv("t.csv", index=False)
    steps = "'Linear(2), OneVsRestClassifier(LogisticRegression())'"
    estimator = "'JointClassifier(max_iter=1)'"
    shell.run(f"fit t.csv -t a -t b --drop day --estimator {estimator} --steps {steps} -o m")
    shell.run("predict m t.csv --threshold 0.5 -o out.csv")
    assert (pd.read_csv("out.csv").prediction_b == labelled.b).mean() > 0.9
    shell.run("report m t.csv -o page.html")
    assert "Each target" in shell.page("page.html").text
