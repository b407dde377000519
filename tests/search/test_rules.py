"""Each rule of the search, on a family whose errors are written down in advance."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from jointfit import JointRegressor
from jointfit.families.base import Model, ModelSpec
from jointfit.search import lineups
from jointfit.search.models import FINAL, SHORT
from jointfit.steps import Step

random = np.random.default_rng(0)
X = random.standard_normal((3000, 2))
y = X[:, 0] + random.standard_normal(3000)


@dataclass(frozen=True)
class Biased(ModelSpec):
    """A line that is off by `errors`: in a short trial, in the final and on all rows."""

    name: str = ""
    errors: tuple = (0, 0, 0)
    n_bytes: int = 100
    better: tuple = ()
    scaled_error: float = 0.0
    efforts: list = field(default_factory=list, compare=False)

    @classmethod
    def propose(cls, problem):
        yield from cls.entered

    @property
    def family(self):
        return self.name.rstrip("12")

    def step_names(self, problem):
        return (self.name,)

    def sized(self, problem):
        return self

    def n_steps(self, problem, effort):
        return round(100 * effort)

    def neighbours(self):
        yield from self.better

    def train(self, rows, problem, effort):
        self.efforts.append(effort)
        line = LinearRegression().fit(rows.data.X, rows.data.y)
        line.intercept_ += self.errors[(SHORT, FINAL, 1).index(effort)]
        line.intercept_ += self.scaled_error * (self.scaling == "shared")
        return Model(line, self.n_bytes, lambda: [Step(self.name, line)])


def biased(name, *errors, **options):
    return Biased(name=name, errors=(errors * 3)[:3], **options)


@pytest.fixture
def search(monkeypatch):
    def search(*specs, X=X, **options):
        monkeypatch.setattr(lineups, "FAMILIES", [Biased])
        monkeypatch.setattr(Biased, "entered", specs, raising=False)
        return JointRegressor(random_state=0, **options).fit(X, y[: len(X)])

    return search


@pytest.fixture
def winner(search):
    return lambda *specs, **options: [*search(*specs, **options).named_steps_][-1]


def test_a_slow_learner_of_the_third_family_wins_the_final(winner):
    first = biased("a1", 0.4), biased("a2", 0.41), biased("b", 0.45)
    assert winner(*first, biased("slow", 0.6, 0, 0), output_step="coarsescaler") == "slow"


def test_the_runner_up_of_the_leading_family_reaches_the_final(winner):
    assert winner(biased("a1", 0.3), biased("a2", 0.4, 0, 0)) == "a2"


def test_a_hopeless_family_costs_no_final(search):
    search(biased("a1", 0), biased("a2", 0.1), hopeless := biased("b", 1.5))
    assert set(hopeless.efforts) == {SHORT}


def test_a_baseline_reaches_the_final_however_it_began(winner):
    plain = biased("plain", 3, 0, 0, is_baseline=True)
    assert winner(biased("a1", 0.4), biased("a2", 0.5), plain) == "plain"


def test_when_time_is_short_the_baseline_is_the_one_that_runs(winner):
    assert winner(biased("a", 0), biased("plain", 0.5, is_baseline=True), max_time=0) == "plain"


@pytest.mark.parametrize(("error", "chosen"), [(1e-3, "a2"), (0.4, "a1")])
def test_the_smaller_model_wins_a_tie_and_only_a_tie(error, chosen, winner):
    for sign in (1, -1):  # whichever side the held-out rows favour
        large, small = biased("a1", 0), biased("a2", sign * error, n_bytes=10)
        assert winner(large, small, X=X[:900]) == chosen


def test_a_refit_ships_unless_it_is_worse_than_its_trial(search):
    def bias(*errors):
        return np.mean(search(biased("a1", *errors), biased("a2", 2)).predict(X) - y)

    assert bias(0.3, 0.3, 0) == pytest.approx(0, abs=1e-3)
    assert bias(0.3, 0.3, 1) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize(("n_rows", "chosen"), [(3000, "a2"), (300, "a1")])
def test_the_leaders_neighbours_are_tried_where_the_rows_can_tell_them_apart(
    n_rows, chosen, winner
):
    assert winner(biased("a1", 0.7, better=(biased("a2", 0),)), X=X[:n_rows]) == chosen


def test_two_families_whose_errors_cancel_are_blended(search):
    model = search(biased("a", 0.5), biased("b", -0.5))
    assert "blend" in model.named_steps_
    assert np.mean(model.predict(X) - y) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(("error", "scaling"), [(1, "own"), (-1, "shared")])
def test_columns_like_pixels_are_tried_on_one_scale_and_on_their_own(error, scaling, search):
    pixels = np.c_[X.clip(-3, 3), 6 * (X[:, 1] > 2.2) - 3, X[:, 1] > 2.5]
    spec = replace(biased("a", 1), scaled_error=error)
    assert search(spec, X=pixels).named_steps_["coarsescaler"].scaling == scaling
