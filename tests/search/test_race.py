import numpy as np
import pytest

from jointfit.data import check_data, with_units
from jointfit.search.race import Race, Rung, fold_by_fold
from jointfit.tasks import Regression
from jointfit.tasks.scoring import HeldOut, Score

ROWS = with_units(check_data(np.arange(100.0)[:, None], np.arange(100.0), None, 1, classify=False))
HELD = HeldOut(Regression.of(ROWS.y, None, True), ROWS, None, 0)


def race_of(mean_losses, **options):
    """Return a race whose candidates have these losses, give or take 0.1, and its log of jobs."""
    log = []

    def job_for(name, fold, effort):
        def job():
            log.append((name, fold))
            noise = np.random.default_rng([ord(name), fold]).standard_normal(100)
            losses = mean_losses[name] + noise - noise.mean()
            return Score(-losses.mean(), losses, np.zeros(100, bool), (), HELD)

        return None if mean_losses[name] is None else job

    return Race(job_for, **options), log


def names(trials):
    return "".join(trial.candidate for trial in trials)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_clear_loser_leaves_and_a_close_call_gets_every_fold_once(n_jobs):
    race, log = race_of({"a": 1.01, "b": 1, "c": 2, "d": None}, n_jobs=n_jobs)
    assert names(race.run("abcd", fold_by_fold(3, 2.5))) == "ba"
    assert sorted(log) == [*((name, fold) for name in "ab" for fold in range(3)), ("c", 0)]


def test_the_race_ends_when_the_leader_is_clear():
    race, log = race_of({"a": 1.25, "b": 1})
    assert names(race.run("ab", fold_by_fold(9, 2.75))) == "ba"
    # The lead is about 1.8 standard errors on one fold, and 3.5 on four.
    assert 2 < len(log) <= 2 * 4


def test_a_baseline_never_leaves():
    race, _ = race_of({"a": 1.01, "b": 1, "c": 2})
    assert names(race.run("abc", fold_by_fold(3, 2.5), baselines="c")) == "bac"


def test_when_it_is_late_only_the_first_candidate_begins():
    race, _ = race_of({"a": 2, "b": 1}, is_late=lambda: True)
    assert names(race.enter("ab", Rung(1.0, [0, 1]))) == "a"
