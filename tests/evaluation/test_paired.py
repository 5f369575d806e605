from functools import cache

import numpy as np
import pytest
from scipy import stats

from segattn.evaluation.comparison import Trial, describe, patient_scores
from segattn.evaluation.paired import chance_of_equal_arms, differences, seed_noise, task_differences
from segattn.evaluation.scores import ABSENT
from segattn.evaluation.selection import select
from segattn.evaluation.summary import summarize
from segattn.gates._frequencies import all_frequencies

STUDIES = 1000
SEED_EFFECTS = [0, 0.003, 0.01, 0.1]


def simulate(rng, arms=10, patients=12, seed_effect=0.01):
    """Equal arms. Patients differ, suit some arms better than others, and are now and then far off in a run."""
    return (
        rng.normal(0.8, 0.1, patients)
        + rng.normal(0, 0.01, (arms, 1, patients))
        + rng.normal(0, seed_effect, (1, 3, 1))
        + rng.normal(0, seed_effect, (arms, 3, 1))
        + 0.015 * rng.standard_t(4, (arms, 3, patients))
    )


def rates(arms, patients, seed_effect):
    """The share of studies with a false alarm, and the share that find the gain that another study calls detectable."""
    rng = np.random.default_rng(0)
    studies = [differences(simulate(rng, arms, patients, seed_effect)) for _ in range(STUDIES)]
    # A planted gain would shift an interval and not widen it, so every study can repeat every other one.
    lows = np.array([study[0].interval.low for study in studies])
    gains = np.array([study[0].detectable for study in studies])
    found = np.add.outer(lows, gains) > 0
    return false_alarms(studies), found[~np.eye(STUDIES, dtype=bool)].mean()


@pytest.mark.parametrize("seed_effect", SEED_EFFECTS)
@pytest.mark.parametrize(("arms", "patients"), [(10, 12), (10, 40), (2, 12)])
def test_equal_arms_seldom_differ_and_a_detectable_gain_is_found(arms, patients, seed_effect):
    alarms, found = rates(arms, patients, seed_effect)
    assert alarms <= 0.07
    # The promise is four in five. Where one source of noise dominates, the power is 0.85, as in the next test.
    assert 0.75 <= found <= 0.87


@pytest.mark.parametrize("shape", [(2, 3, 1), (2, 5, 1), (2, 1, 12), (10, 1, 12), (10, 1, 400)])
def test_with_one_source_of_noise_a_detectable_gain_has_the_power_of_the_noncentral_t(shape):
    """The study is then a paired t test with Bonferroni's correction, whose power is known exactly."""
    arms, seeds, patients = shape
    noise = np.random.default_rng(0).normal(size=shape)
    found = differences(np.broadcast_to(noise, (arms, max(seeds, 3), max(patients, 3))))[0]
    error, freedom = stats.sem((noise[1] - noise[0]).ravel()), seeds * patients - 1
    critical = stats.t.isf(0.025 / (arms - 1), freedom)
    assert found.interval.high - found.interval.mean == pytest.approx(critical * error)
    # The gain is a multiple of an estimated error, so the power is averaged over the distribution of that estimate.
    estimates = stats.chi.ppf((np.arange(400) + 0.5) / 400, freedom) / np.sqrt(freedom)
    power = stats.nct.sf(critical, freedom, found.detectable / error * estimates).mean()
    assert power == pytest.approx(0.85, abs=0.02)


def test_an_unsteady_arm_seldom_differs_and_leaves_the_others_their_power():
    rng, alarms, widths = np.random.default_rng(0), 0, []
    for _ in range(STUDIES):
        scores = simulate(rng)
        scores[1] += rng.normal(0, 0.3, (3, 1))
        unsteady, other, *_ = differences(scores)
        alarms += unsteady.interval.low > 0 or unsteady.interval.high < 0
        widths.append(other.interval.high - other.interval.low)
    assert alarms <= 0.02 * STUDIES and np.median(widths) < 0.1


def test_a_gain_shifts_its_own_interval_and_nothing_else():
    scores = simulate(np.random.default_rng(0), arms=3)
    before, after = differences(scores), differences(scores + np.array([0, 0.1, 0])[:, None, None])
    assert after[0].interval.ends == pytest.approx(np.add(before[0].interval.ends, 0.1))
    assert after[1].interval.ends == pytest.approx(before[1].interval.ends)


@pytest.mark.parametrize("shape", [(2, 3, 1), (2, 1, 12)])
def test_one_source_of_noise_gives_the_paired_t_interval(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    expected = stats.ttest_rel(noise[1].ravel(), noise[0].ravel()).confidence_interval()
    assert differences(np.broadcast_to(noise, (2, 3, 12)))[0].interval.ends == pytest.approx(tuple(expected))


@cache
def stock_of_tasks(arms):
    """Each task's mean scores and standard errors. The tasks differ in their patients, and up to tenfold in noise."""
    rng = np.random.default_rng(0)
    stock = [simulate(rng, arms, rng.integers(6, 40), rng.choice([0.003, 0.01, 0.03])) for _ in range(STUDIES)]
    errors = [[each.standard_error for each in differences(scores)] for scores in stock]
    return np.array([scores.mean((1, 2)) for scores in stock]), np.array(errors)


def studies_of_tasks(arms, tasks, task_effects, errors_known=True):
    """`task_effects` draws how well each task suits each arm."""
    rng, (dice, errors) = np.random.default_rng(1), stock_of_tasks(arms)
    errors = errors * errors_known
    drawn = (rng.choice(STUDIES, tasks, replace=False) for _ in range(STUDIES))
    return [task_differences(dice[each].T + task_effects(rng, (arms, tasks)), errors[each].T) for each in drawn]


def false_alarms(studies):
    return np.mean([any(each.interval.low > 0 or each.interval.high < 0 for each in study) for study in studies])


@pytest.mark.parametrize("task_effect", [0, 0.02])
@pytest.mark.parametrize(("arms", "tasks"), [(11, 7), (11, 3), (2, 7), (2, 3)])
def test_over_several_tasks_equal_arms_seldom_differ_and_a_detectable_gain_is_found(arms, tasks, task_effect):
    studies = studies_of_tasks(arms, tasks, lambda rng, shape: rng.normal(0, task_effect, shape))
    lows, gains = np.transpose([(study[0].interval.low, study[0].detectable) for study in studies])
    found = (np.add.outer(lows, gains) > 0)[~np.eye(STUDIES, dtype=bool)].mean()
    assert false_alarms(studies) <= 0.05
    assert 0.8 <= found <= 0.95


@pytest.mark.parametrize(("arms", "tasks"), [(11, 7), (11, 3), (2, 7), (2, 3)])
def test_equal_arms_seldom_differ_over_tasks_that_have_no_interval_of_their_own(arms, tasks):
    studies = studies_of_tasks(arms, tasks, lambda rng, shape: rng.normal(0, 0.02, shape), errors_known=False)
    assert false_alarms(studies) <= 0.07


def test_an_arm_that_now_and_then_fails_on_a_task_raises_more_false_alarms_as_the_manual_says():
    def effects(rng, shape):
        return np.where(rng.random(shape) < 1 / 7, -0.12, 0.02) * [[0], [1]]

    assert false_alarms(studies_of_tasks(2, 7, effects)) == pytest.approx(0.25, abs=0.05)


def test_over_several_tasks_the_interval_is_the_paired_t_interval_with_bonferronis_correction():
    dice = np.random.default_rng(0).random((3, 7))
    expected = stats.ttest_rel(dice[2], dice[0]).confidence_interval(0.975)
    assert task_differences(dice, np.full((2, 7), 0.01))[1].interval.ends == pytest.approx(tuple(expected))


def test_noisy_tasks_that_agree_by_chance_give_no_narrow_interval():
    (found,) = task_differences(np.array([[0.8, 0.7], [0.81, 0.7105]]), np.array([[0.03, 0.04]]))
    assert found.standard_error == pytest.approx(0.025)
    assert found.interval.low == pytest.approx(0.01025 - 12.7062 * 0.025, abs=1e-5)


def test_verdicts():
    scores = simulate(np.random.default_rng(0), arms=4) + np.array([0, 0.2, -0.2, 0])[:, None, None]
    effects, verdicts = zip(*(describe("se", each, 3, 12) for each in differences(scores)), strict=True)
    assert effects == ("better", "worse", "undetected")
    assert verdicts[2].startswith("se makes no detectable difference")
    for part, cause in (
        (scores[:, :1], "one seed"),
        (scores[..., :1], "one patient"),
        (0 * scores + 0.1, "never vary"),
    ):
        effect, verdict = describe("se", differences(part)[0], *part.shape[1:])
        assert effect == "unknown" and cause in verdict and chance_of_equal_arms(part) is None


def test_a_detectable_gain_above_one_names_what_there_is_too_little_of():
    patients = np.array([[[0.1, 0.9], [0.2, 0.8]], [[0.5, 0.5], [0.6, 0.3]]])
    seeds = np.array([[[0.8], [0.7]], [[0.7], [0.85]]]) + np.random.default_rng(0).normal(0, 0.01, (2, 2, 1000))
    found = {"cases": differences(patients), "seeds": differences(seeds)}
    found["tasks"] = task_differences(patients[:, 0], np.zeros((1, 2)))
    for scarce, (difference,) in found.items():
        assert difference.detectable > 1 and describe("se", difference)[1].endswith(f"too few {scarce} to tell.")


@pytest.mark.parametrize("seed_effect", SEED_EFFECTS)
def test_fixed_masks_seldom_differ_from_a_control_that_is_as_good_on_average(seed_effect):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(STUDIES):
        scores = simulate(rng, 2, seed_effect=0)
        scores[0] += rng.normal(0, seed_effect, (3, 1))
        scores[1] = scores[1, 0]
        low, high = differences(scores, fixed=1)[0].interval.ends
        alarms += low > 0 or high < 0
    assert alarms <= 0.07 * STUDIES


def test_fixed_masks_count_as_a_comparison_and_lend_no_arm_their_steadiness():
    scores = simulate(np.random.default_rng(0), arms=3, seed_effect=0.1)
    scores[2] = scores[2, 0]
    alone, beside = differences(scores[:2])[0].interval, differences(scores, fixed=1)[0].interval
    assert beside.low < alone.low and beside.high > alone.high
    assert differences(scores)[0].interval.low > beside.low


def test_the_noise_between_seeds():
    assert seed_noise(np.array([[[0.1, 0.3], [0.3, 0.3], [0.5, 0.3]]] * 2)) == pytest.approx(0.1)


def test_a_patient_counts_once_and_a_rightly_empty_case_as_perfect():
    def trial(seed, fold, **dice):
        return Trial(seed, fold, summarize({case: {"x": ABSENT | {"dice": dice[case]}} for case in dice}, "x"), 0, 0, 0)

    trials = [trial(1, 0, a=0.2, b=0.4), trial(1, 1, c=None), trial(0, 1, c=0.0), trial(0, 0, a=0.5, b=0.7)]
    np.testing.assert_allclose(patient_scores([trials], {"a": 0, "b": 0, "c": 1}), [[[0.6, 0], [0.3, 1]]])


def test_the_selection_finds_a_planted_set():
    rng, planted = np.random.default_rng(0), {(0, 1), (2, 0), (3, 3), (6, 5)}

    def score(sets, step):
        worth = [0.05 * len(planted & set(each)) / len(each) ** 0.5 for each in sets]
        return simulate(rng, len(sets), seed_effect=0.005) + np.array(worth)[:, None, None]

    selection = select(all_frequencies(2), score)
    assert set(selection.frequencies) == planted and list(selection.sets) == [1, 2, 4, 8, 16, 32]
    assert selection.above_noise and "ranking stands above the noise" in selection.verdict


@pytest.mark.parametrize("seed_effect", SEED_EFFECTS)
def test_the_selection_calls_noise_noise(seed_effect):
    rng = np.random.default_rng(0)
    found = [select(all_frequencies(2), lambda sets, _: simulate(rng, len(sets), 12, seed_effect)) for _ in range(500)]
    assert np.mean([each.above_noise for each in found]) <= 0.07
    assert all(each.above_noise != ("no evidence" in each.verdict) for each in found)
