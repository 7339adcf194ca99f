from click.testing import CliRunner

import effortgate
from effortgate.cli.spend import arms
from support import PARENT, SONNET, history, log, prompt, reply, write


def table_lines():
    return CliRunner().invoke(arms).output.splitlines()


def test_the_default_effort_is_shown_beside_the_others_and_is_no_new_entry(configure):
    configure(f'[default_effort]\n"{SONNET}" = "high"')
    history({"high": [1, 0.5], "medium": [0, 0.5], "max": [1, 1]})
    parent, *others = effortgate.arms()
    assert [arm.arm for arm in (parent, *others)] == [PARENT, f"{PARENT}@medium", f"{PARENT}@max"]
    default = parent.default_effort
    assert (parent.n, default.effort, default.n, default.mean_reward, default.mean_cost_usd) == (6, "high", 2, 0.75, 2)
    efforts = [line.split()[:4] for line in table_lines() if line.startswith("  @")]
    assert [words[0] for words in efforts] == ["@medium", "@high", "@max"]
    assert efforts[1] == ["@high", "(default)", "2", "0.75"]


def test_a_partial_cost_is_marked():
    subagent = reply("s", "m2", model="a-model-without-a-price", isSidechain=True, agentId="a")
    effortgate.log(transcript=write("s.jsonl", [prompt("s"), reply("s", "m1"), subagent]), reward=1)
    assert [arm.partial_costs for arm in effortgate.arms()] == [1]
    assert "+ " in table_lines()[2]
    assert any("partial" in line for line in table_lines())


def test_a_mean_cost_that_leaves_out_sessions_is_marked():
    history({"high": [1, 1], "medium": [1, 1]})
    log(effort="medium", reward=1)
    lines = {line.split()[0]: line for line in table_lines() if line.strip()}
    assert ("1.00*" in lines["@medium"], "*" in lines["@high"]) == (True, False)
    assert "A cost marked * leaves out sessions whose cost is unknown" in " ".join(table_lines())
