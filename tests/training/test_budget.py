import pytest

from segattn.training.budget import CLOSING_SECONDS, TimeBudget


@pytest.mark.parametrize(
    ("seconds", "start_up", "step", "validation"),
    [(60, 10, 0.1, 2), (600, 12, 0.2, 15), (600, 30, 0.5, 35), (172_800, 900, 5, 10_000)],
)
def test_on_a_simulated_clock_the_whole_run_takes_90_to_100_percent(monkeypatch, seconds, start_up, step, validation):
    now, steps = start_up, 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    budget = TimeBudget(seconds, seconds, validation)
    shares = [budget.progress(0)]
    while shares[-1] < 1:
        # The machine slows to half its speed partway.
        now, steps = now + step * (2 if now > seconds / 2 else 1), steps + 1
        shares.append(budget.progress(steps))
    assert shares == sorted(shares)
    assert 0.9 * seconds <= now + validation + CLOSING_SECONDS <= seconds


def test_a_resume_spreads_the_rest_of_the_schedule_over_the_time_that_is_left(monkeypatch):
    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    budget = TimeBudget(100 + CLOSING_SECONDS + 20, 1000, 0, resumed_at=0.8)
    shares = []
    for step, now in enumerate((0, 50, 100), start=700):  # noqa: B007
        shares.append(budget.progress(step))
    assert shares == pytest.approx([0.8, 0.9, 1])
