"""Money counts on the day that it was spent, in the user's time zone."""

import random
import time

import pytest

import effortgate
from effortgate.tracking.basics.values import TOKEN_FIELDS
from support import SONNET, at, log, prompt, reply, write, write_csv

DAY = 24 * 60
MILLION = 10**6
"""As output, that costs $15."""


@pytest.fixture
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    return move_to


def turn(minute, output=MILLION, session="s", **more):
    return [prompt(session, minute), reply(session, f"reply-{minute}", minute, output=output, input=0, **more)]


def bill(dollars, output, model=SONNET):
    used = {model: {"inputTokens": 0, "outputTokens": output, "costUSD": dollars}}
    return {"type": "cost-state", "sessionId": "s", "totalCostUSD": dollars, "modelUsage": used}


def store(*rows):
    effortgate.import_(write("s.jsonl", list(rows)))


def costs(by="day", **period):
    return {getattr(group, by): group.cost_usd for group in effortgate.spend(by=by, **period).groups}


@pytest.mark.parametrize("is_rewarded", [False, True])
def test_a_resumed_session_spends_in_both_months(is_rewarded):
    store(*turn(-60))
    if is_rewarded:
        effortgate.log(transcript="s.jsonl", reward=1)
    store(*turn(-60), *turn(9 * DAY, MILLION // 5))
    assert costs("month") == {"2026-02": 15, "2026-03": 3}
    assert costs("week") == {"2026-W09": 15, "2026-W11": 3}
    assert (costs(since="2026-03-05"), costs(until="2026-03-01")) == ({"2026-03-10": 3}, {"2026-02-28": 15})
    assert effortgate.spend(since="2026-03-02", until="2026-03-08").sessions == 0
    assert effortgate.spend(by="day").summary == "1 session cost $18.00, from 2026-02-28 to 2026-03-10."


@pytest.mark.parametrize(
    ("name", "midnight"),
    [
        ("UTC", 0),
        ("Australia/Melbourne", -11 * 60),
        ("Asia/Kathmandu", -5 * 60 - 45),
        ("America/St_Johns", 3 * 60 + 30),
    ],
)
def test_days_and_periods_turn_at_local_midnight(zone, name, midnight):
    store(*turn(midnight - 1), *turn(midnight, 2 * MILLION))
    zone(name)
    assert costs() == {"2026-02-28": 15, "2026-03-01": 30}
    assert costs(since="2026-03-01") == costs(since=at(midnight).isoformat()) == {"2026-03-01": 30}
    assert costs(until="2026-02-28T23:59:59") == costs(until="2026-03-01") == {"2026-02-28": 15}


def test_a_day_follows_the_change_to_summer_time(zone):
    store(*turn(7 * DAY + 4 * 60 + 30), *turn(8 * DAY + 4 * 60 + 30))
    zone("America/New_York")
    assert costs() == {"2026-03-07": 15, "2026-03-09": 15}


@pytest.mark.parametrize("name", ["America/Los_Angeles", "Pacific/Kiritimati"])
def test_a_date_without_a_time_stays_that_date(zone, name):
    rows = [{"model": "m", "cost_usd": day, "ended_at": f"2026-03-0{day}"} for day in (1, 2)]
    effortgate.import_(write_csv("t.csv", rows))
    zone(name)
    assert costs() == {"2026-03-01": 1, "2026-03-02": 2}
    assert (costs(since="2026-03-02"), costs(until="2026-03-02")) == ({"2026-03-02": 2}, {"2026-03-01": 1})


def test_each_day_is_priced_by_its_own_models(configure):
    store(*turn(0), *turn(DAY, model="claude-haiku-4-5"))
    assert costs() == {"2026-03-01": 15, "2026-03-02": 5}
    configure('[prices."claude-haiku-4-5"]\ninput = 1\noutput = 2\n')
    assert costs() == {"2026-03-01": 15, "2026-03-02": 2}


def test_a_bill_is_shared_among_the_days_that_it_covers():
    store(*turn(0), *turn(DAY, 3 * MILLION), bill(80, 4 * MILLION + 400), *turn(2 * DAY))
    assert costs() == {"2026-03-01": 20, "2026-03-02": 60, "2026-03-03": 15}
    assert [group.output_tokens % MILLION for group in effortgate.spend(by="day").groups] == [100, 300, 0]


def test_a_bill_for_a_model_without_a_price_goes_by_tokens():
    store(*turn(0, 100, model="claude-new"), *turn(DAY, 300, model="claude-new"), bill(8, 400, "claude-new"))
    assert costs() == {"2026-03-01": 2, "2026-03-02": 6}


def test_an_unknown_cost_is_unknown_on_each_day():
    store(*turn(0, model="claude-new"), *turn(DAY, model="claude-new"))
    spent = effortgate.spend(by="day")
    assert (spent.sessions, spent.unpriced, [group.cost_usd for group in spent.groups]) == (1, 1, [None, None])


def test_the_days_always_add_up_to_the_session(zone):
    chance = random.Random(25)
    zone("Australia/Adelaide")
    for number in range(12):
        name, rows = f"s{number}", []
        for minute in sorted(chance.sample(range(3 * DAY), 6)):
            rows += turn(minute + number / 100, chance.randrange(10**4), name)
            if chance.random() < 0.2:
                rows.append(bill(chance.random(), chance.randrange(10**5)) | {"sessionId": name})
        effortgate.log(transcript=write(f"{name}.jsonl", rows), cost=chance.choice([None, None, 0, 0.01, 9]))
    days, sessions = effortgate.spend(by="day").groups, effortgate.sessions()
    assert len(days) == 4
    for field in ("cost_usd", *TOKEN_FIELDS):
        on_days = sum(getattr(day, field) for day in days)
        assert on_days == pytest.approx(sum(getattr(session, field) for session in sessions), abs=1e-8)


def test_spending_by_branch():
    store(*turn(0, gitBranch="fix"))
    log(cost=1)
    assert costs("branch") == {"fix": 15, None: 1}


def test_money_counts_on_the_branch_that_it_was_spent_on():
    store(*turn(0, gitBranch="fix"), prompt("s", 1) | {"gitBranch": "main"})
    assert (costs("branch"), effortgate.sessions()[0].branch) == ({"fix": 15}, "main")
    moves = [(0, 1, "fix"), (2, 2, "docs"), (4, 4, "fix"), (DAY, 8, "main")]
    store(*(row for minute, size, branch in moves for row in turn(minute, size * MILLION, gitBranch=branch)))
    helper = reply("s", "sub", 3, output=MILLION, input=0, isSidechain=True, agentId="1", gitBranch="its-work-tree")
    effortgate.import_(write("agent-1.jsonl", [helper]))
    assert costs("branch") == {"fix": 75, "docs": 45, "main": 120}
    assert costs("branch", until="2026-03-02") == {"fix": 75, "docs": 45}
    assert [group.cost_usd for group in effortgate.spend(by="day,branch").groups] == [75, 45, 120]
    assert costs() == {"2026-03-01": 120, "2026-03-02": 120}
