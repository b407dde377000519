import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

from jointfit import JointClassifier, JointRegressor
from jointfit.io.table_model import TableModel

random = np.random.default_rng(0)
WHEN = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.sort(random.integers(0, 26_000, 190)), "h")
AMOUNT = random.gamma(2, 900, 190).round(2)


def encoder_of(X, y=AMOUNT):
    model = JointRegressor(max_iter=0, max_time=0, random_state=0).fit(X, y)
    return model.named_steps_["encoder"]


def test_the_future_is_predicted_from_trend_month_weekday_and_hour():
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(1500) * 19, "h")
    y = np.arange(1500) / 500 + (when.month == 12) + 2 * (when.day_of_week > 4) + (when.hour == 8)
    X = pd.DataFrame({"when": when})
    model = JointRegressor(max_iter=0, random_state=0)
    assert model.fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.99
    assert "1 column(s) of dates" in " ".join(model.explain().split())


def test_written_cells_give_the_features_of_typed_ones():
    typed = pd.DataFrame({"when": WHEN, "amount": AMOUNT})
    written = pd.DataFrame(
        {"when": WHEN.strftime("%d/%m/%Y %H:%M"), "amount": [f"${a:,.2f}" for a in AMOUNT]}
    )
    typed.loc[5], written.loc[5] = (pd.NaT, np.nan), "?"
    expected = encoder_of(typed).transform(typed)
    encoder = encoder_of(written)
    assert_allclose(encoder.transform(written), expected)
    assert_allclose(encoder.transform(typed), expected)
    # On its own, the first row does not show that its day comes first.
    assert_allclose(encoder.transform(written[:1]), expected[:1])
    assert_allclose(encoder_of(written.to_numpy()).transform(written.to_numpy()), expected)


def test_python_and_the_command_line_give_the_same_features():
    X = pd.DataFrame(
        {
            "amount": np.where(np.arange(190) % 9, AMOUNT, np.nan),
            "when": WHEN,
            "band": random.choice(["1", "2-10"], 190),
            "note": [f"a note on day {day}" for day in WHEN.day],
        }
    )
    kinds = {"amount": "number", "when": "date", "band": "category", "note": "text"}
    model = JointRegressor(output_step="rbf", max_iter=0, random_state=0)
    table, encoder = (
        TableModel(model, kinds).fit(X, AMOUNT),
        model.fit(X, AMOUNT).named_steps_["encoder"],
    )
    assert_allclose(table.encode(X).toarray(), encoder.transform(X).toarray())


def test_a_stray_cell_is_refused_by_its_columns_name():
    X = pd.DataFrame({"amount": ["12 kg", *map(str, AMOUNT[1:])]})
    with pytest.raises(ValueError, match=r"Column 'amount' holds '12 kg'.*to_numeric"):
        JointClassifier(max_iter=0).fit(X, AMOUNT > 900)


def test_ambiguous_dates_are_refused_by_name_unless_they_are_declared_categories():
    X = pd.DataFrame({"day": [f"{1 + row % 12}/{1 + row % 7}/2024" for row in range(190)]})
    with pytest.raises(ValueError, match=r"'day' holds dates.*%d/%m/%Y or %m/%d/%Y.*to_datetime"):
        encoder_of(X)
    assert encoder_of(X.astype("category")).transform(X).shape[1] == 84


def test_points_that_may_group_thousands_are_refused_by_name():
    X = pd.DataFrame({"price": [f"{int(amount):,} €".replace(",", ".") for amount in AMOUNT]})
    with pytest.raises(ValueError, match=r"'price' may use points to group thousands"):
        encoder_of(X)


def test_an_index_that_was_read_back_as_a_column_is_left_out():
    X = pd.DataFrame({"Unnamed: 0": np.arange(190) % 95, "amount": AMOUNT})
    assert encoder_of(X).get_feature_names_out().tolist() == ["number__amount"]


def test_a_few_strings_of_digits_stay_categories_and_identifiers_are_left_out():
    X = pd.DataFrame(
        {"zone": [str(r % 4) for r in range(190)], "id": [f"u{r}" for r in range(190)]}
    )
    assert_allclose(encoder_of(X).transform(X), np.eye(4)[np.arange(190) % 4])


def test_many_values_keep_their_columns_only_if_they_recur():
    shops = pd.DataFrame({"shop": [f"s{row % 300}" for row in range(1200)]})
    assert encoder_of(shops, np.arange(1200.0)).transform(shops).shape[1] == 300
    shops[:300] = [[f"s{row // 2}"] for row in range(300)]
    shops[300:] = "head office"
    assert encoder_of(shops, np.arange(1200.0)).transform(shops).shape[1] == 101


def test_nullable_flags_and_durations_are_numbers():
    flag = pd.array([None, *(AMOUNT[1:] > 900)], "boolean")
    X = pd.DataFrame(
        {"flag": flag, "wait": pd.to_timedelta(AMOUNT, "s"), "kind": "a", "never": pd.NaT}
    )
    plain = X.assign(flag=flag.to_numpy(float, na_value=np.nan), wait=AMOUNT)
    assert_allclose(encoder_of(X).transform(X), encoder_of(plain).transform(plain))


def test_boosting_is_tried_on_numbers_beside_text():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(400, 2)), columns=["a", "b"])
    X["note"] = [" ".join(f"w{w}" for w in random.integers(0, 600, 5)) for _ in range(400)]
    y = 3.0 * (X.a > 0.3) + 2 * (X.b.abs() < 0.5)
    model = JointRegressor(max_iter=0, cv=KFold(4), random_state=0).fit(X[:300], y[:300])
    assert "chose boosted trees" in model.explain()
    assert model.score(X[300:], y[300:]) > 0.9


@pytest.mark.parametrize("kind", ["category", "text"])
def test_encoded_columns_are_not_scaled_again(kind):
    X = pd.DataFrame({"amount": AMOUNT, "day": [f"on day {day}" for day in WHEN.day]})
    chain = JointRegressor(output_step="rbf", max_iter=0)
    model = TableModel(chain, {"amount": "number", "day": kind})
    scaler = model.fit(X, AMOUNT).estimator_.named_steps_.get("coarsescaler")
    # Only the amount has a factor, if any column does.
    assert scaler is None or len(scaler.factor_) <= 1


@pytest.mark.parametrize("scale", [True, False])
def test_scaling_that_is_asked_for_is_done_before_a_model_that_jointfit_picks(scale):
    X = pd.DataFrame({"amount": AMOUNT})
    model = TableModel(JointRegressor(max_time=0), {"amount": "number"}, scale=scale).fit(X, AMOUNT)
    assert model.encode(X).std() == pytest.approx(1 if scale else AMOUNT.std())
