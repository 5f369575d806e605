import pytest

from segattn.training.budget import CLOSING_SECONDS, TimeBudget
from segattn.training.module import rate_factor


@pytest.mark.parametrize(("progress", "factor"), [(0, 0.02), (0.05, 1), (0.3, 1), (0.65, 0.5), (1, 0), (1.2, 0)])
def test_the_schedule_ends_with_the_budget(progress, factor):
    assert rate_factor(progress) == pytest.approx(factor)


@pytest.mark.parametrize(
    ("seconds", "start_up", "step", "windows"),
    [(60, 10, 0.1, 20), (600, 12, 0.2, 100), (600, 30, 0.5, 300), (172_800, 900, 5, 3000)],
)
def test_on_a_simulated_clock_the_whole_run_takes_90_to_100_percent(monkeypatch, seconds, start_up, step, windows):
    now, steps = start_up, 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    budget = TimeBudget(0, seconds, windows, 1)
    shares = [budget.progress(0)]
    while shares[-1] < 1:
        # The machine slows to half its speed partway.
        now, steps = now + step * (2 if now > seconds / 2 else 1), steps + 1
        shares.append(budget.progress(steps))
    assert shares == sorted(shares)
    assert 0.9 * seconds <= now + 1 + windows * 2 * step / 3 + CLOSING_SECONDS <= seconds
