import json
import os
from pathlib import Path

import pytest

import effortgate
from replay_bench import Bench
from repositories import CHECK, all_bytes, commit
from support import cli, cli_json, reply, write

pytestmark = pytest.mark.slow

OPUS, SONNET = "claude-opus-5-6", "claude-sonnet-5-6"
LOW_FAILS = 'reply; [ "$effort" = high ] && reply; [ "$effort" = low ] || touch a.txt b.txt c.txt'


def project(folder="shop"):
    commit(folder, {"README.md": "x"})
    for name in "abc":
        commit(folder, {f"{name}.txt": "", f"tests/test_{name}.sh": f"test -e {name}.txt"}, f"Add {name}")
    return Path(folder).resolve()


def worked(folder, model, effort, output):
    session = f"{model}-{effort}"
    row = reply(session, f"m-{session}", model=model, effort=effort, input=0, output=output, cwd=str(folder))
    write(Path(os.environ["CLAUDE_CONFIG_DIR"], "projects/shop", f"{session}.jsonl"), [row])


@pytest.fixture
def bench(tmp_path, monkeypatch):
    made = Bench(tmp_path, monkeypatch)
    made.behave(LOW_FAILS)
    return made


def tune(folder, **options):
    return effortgate.tune(folder, **{"test": CHECK, "sandbox": False, "budget": 100} | options)


def test_a_dry_run_plans_from_logs_that_were_never_imported_and_stores_none_of_them(bench):
    shop = project()
    worked(shop, OPUS, "high", 1_000_000)
    worked(shop, SONNET, "high", 100_000)
    before = all_bytes(shop)

    plan = tune(shop, dry_run=True)

    assert (plan.replay.name, plan.replay.repeats, plan.total_tasks) == ("tune-shop", "auto", 3)
    assert plan.sources == {
        f"{OPUS}@high": "the control: you spend most on it here, $20.00 of $21.00",
        **dict.fromkeys([f"{OPUS}@medium", f"{OPUS}@low"], "a lower effort"),
        **{f"{SONNET}@{effort}": "the same maker's next cheaper model" for effort in ("high", "medium", "low")},
    }
    assert plan.usd_per_attempt[f"{OPUS}@high"] == 5, "a long session of daily work is more than one task"
    assert plan.replay.cost_limit == 20
    assert plan.usd_per_attempt[f"{SONNET}@high"] == 1
    assert (effortgate.sessions(), effortgate.experiment_list(), bench.lines("started")) == ([], [], [])
    assert all_bytes(shop) == before


def test_it_goes_on_where_it_stopped_and_ends_in_the_command_that_applies_its_pick(bench, bubblewrap):
    shop = project()
    worked(shop, SONNET, "high", 1000)
    before = all_bytes(shop)
    options = ["--allow", bench.notes, "--jobs", 2, "--yes"]
    first_only = ["--treatment", f"{SONNET}@medium", "--treatment", f"{SONNET}@low", "--margin", 0.4, "--test", CHECK]

    stopped = cli("tune", "--budget", 0.1, *first_only, *options, cwd=shop, status=3)
    assert "3 tasks from 3 commits" in stopped.stderr
    assert "Give the same command a larger --budget" in " ".join(stopped.stdout.split())
    assert "effortgate apply" not in stopped.stdout
    assert all_bytes(shop) == before

    worked(shop, OPUS, "max", 1_000_000)
    commit(shop, {"d.txt": "", "tests/test_d.sh": "test -e d.txt"})
    ended = cli("tune", "--budget", 5, *options, cwd=shop).stdout
    assert f"Use {SONNET}@medium" in ended
    assert ended.split("\n")[-2].strip() == "effortgate apply tune-shop"

    started = bench.lines("started")
    readout = cli_json("tune", shop, "--budget", 5, "--control", SONNET, *options)
    assert readout["pick"] == {"harness": "claude-code", "model": SONNET, "effort": "medium"}
    assert (readout["total_tasks"], bench.lines("started")) == (3, started)

    cli("apply", "tune-shop", cwd=shop)
    assert json.loads((shop / ".claude/settings.local.json").read_text())["model"] == SONNET


def test_what_is_fixed_at_the_start_is_refused_later_and_each_project_has_its_own_search(bench):
    shop, namesake = project(), project("other/shop")
    arms = {"control": f"{SONNET}@high", "treatments": f"{SONNET}@low"}
    assert tune(shop, budget=0.03, timeout=900, cost_limit=40, **arms).stopped_by == "budget"
    kept = tune(shop, dry_run=True).replay
    assert (kept.timeout, kept.cost_limit) == (900, 40)

    other_arms = [{"control": f"{OPUS}@high"}, {"treatments": f"{OPUS}@low"}]
    for changed in (*other_arms, {"margin": 0.2}, {"test": "true"}, {"cost_limit": 50}):
        with pytest.raises(effortgate.InputError, match="cannot change; use a new name"):
            tune(shop, **changed)
    other = tune(namesake, dry_run=True, **arms)
    assert other.replay.name.startswith("tune-shop-") and other.spent_usd == 0
    with pytest.raises(effortgate.InputError, match="give a new --name"):
        tune(namesake, name="tune-shop", **arms)


def test_an_own_command_needs_no_folder_before_it(bench):
    shop = project()
    options = ["--budget", 0.02, "--control", f"{SONNET}@high", "--test", CHECK, "--no-sandbox", "--yes", "--json"]
    agent = 'echo "$0" >> "$NOTES/own"; exec claude'
    cli("tune", *options, "--", "sh", "-c", agent, "{effort}", "{prompt}", cwd=shop, status=3)
    assert bench.lines("own")[0] == "high"


def test_without_an_answer_nothing_starts(bench):
    options = ["--budget", 5, "--control", f"{SONNET}@high", "--test", CHECK, "--no-sandbox"]
    done = cli("tune", project(), *options, input="", status=1)
    assert "Nothing was started" in done.stderr and not bench.lines("started")


def test_bad_arms_are_refused_before_any_mining_and_a_history_without_tasks_after_it(bench, home):
    commit("shop", {"README.md": "x"})
    with pytest.raises(effortgate.InputError, match="none may be the control"):
        tune("shop", control=f"{SONNET}@high", treatments=f"claude-code:{SONNET}@high")
    with pytest.raises(effortgate.InputError, match="did you mean 'medium'"):
        tune("shop", control=f"{SONNET}@high", treatments=f"{SONNET}@meduim")
    with pytest.raises(effortgate.InputError, match="names a family of models"):
        tune("shop", control="sonnet@high")
    with pytest.raises(effortgate.InputError, match=r"no commit of .*shop makes a task"):
        tune("shop", control=f"{SONNET}@high")
