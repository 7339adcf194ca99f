"""`compare` across models and efforts at once."""

import pandas as pd
import pytest
from click.testing import CliRunner

import effortgate
from effortgate import InputError, Pick
from effortgate.cli.root import root

BIG, SMALL = "claude-opus-5-6", "claude-sonnet-5-6"
GRID = {(BIG, "high"): (4, 10), (BIG, "low"): (1, 10), (SMALL, "high"): (2, 10), (SMALL, "low"): (0.5, 2)}
"""Each arm's cost, and one task in how many it fails."""


def table(grid=GRID, **columns):
    rows = [
        {"task": f"t{task}", "model": model, "effort": effort, "reward": int(task % every > 0), "cost": cost}
        for (model, effort), (cost, every) in grid.items()
        for task in range(80)
    ]
    return pd.DataFrame(rows).assign(**{"harness": "claude-code"} | columns)


def test_the_pick_is_the_cheapest_that_passes_against_the_dearest():
    found = effortgate.compare(table(), vary="arm")
    assert found.pick == Pick(harness="claude-code", model=BIG, effort="low")
    assert found.summary.startswith(f"Use {BIG}@low: it is no worse than {BIG}@high, at 0.25× the cost")
    assert [cell.verdict for cell in found.cells] == ["no_worse", "worse", "no_worse"]
    assert [setting.arm for setting in found.client_settings] == [f"claude-code:{BIG}@low"] * 2


def test_a_better_arm_is_not_picked_over_a_cheaper_one_that_is_good_enough():
    grid = {(BIG, "high"): (4, 3), (BIG, "low"): (1, 3), (SMALL, "high"): (2, 1000)}
    found = effortgate.compare(table(grid), vary="arm")
    assert ([cell.verdict for cell in found.cells], found.pick.effort) == (["no_worse", "better"], "low")


def test_the_control_is_the_pick_where_nothing_cheaper_will_do():
    found = effortgate.compare(table(), vary="arm", control=f"claude:{BIG}@LOW")
    assert (found.pick.model, found.pick.effort) == (BIG, "low")
    assert found.summary == f"Keep {BIG}@low: {SMALL}@low is worse, and 2 arms save too little."


def test_plain_compare_keeps_its_cells_and_advises_the_one_pick():
    plain, whole = effortgate.compare(table()), effortgate.compare(table(), vary="arm")
    assert [(cell.model, cell.treatment) for cell in plain.cells] == [(BIG, "low"), (SMALL, "low")]
    for name in ("summary", "pick", "next_step", "client_settings"):
        assert getattr(plain, name) == getattr(whole, name)
    assert f"# {whole.summary}" in plain.to_markdown().replace("\\", "")
    assert "The chart rings the arm to use." in plain.to_html()


def test_models_that_ran_other_tasks_have_no_one_pick():
    rows = table()
    found = effortgate.compare(rows.assign(task=rows.task + rows.model))
    assert (found.pick, found.arm_cells, found.next_step[:3]) == (None, [], "Use")


def test_arms_of_several_harnesses_are_named_with_them():
    rows = pd.concat([table(), table({(BIG, "low"): (0.7, 10)}, harness="gptme")])
    assert effortgate.compare(rows, vary="arm").pick == Pick(harness="gptme", model=BIG, effort="low")
    with pytest.raises(InputError, match=f"name one of claude-code:{BIG}@low, gptme:{BIG}@low"):
        effortgate.compare(rows, vary="arm", treatments=f"{BIG}@low")


def test_failures_without_an_effort_are_no_arm_but_losses_of_their_models():
    vague = table({(BIG, None): (0.1, 1)}).head(30)
    found = effortgate.compare(pd.concat([table(), vague]), vary="arm", control=f"{SMALL}@high")
    assert (found.excluded, len(found.cells), found.pick) == ({"unknown_effort": 30}, 3, None)


def test_a_column_called_arm_still_varies_where_it_is_meant():
    rows = pd.concat([table({(BIG, "low"): (cost, 10)}, arm=arm) for arm, cost in (("old", 2), ("new", 1))])
    found = effortgate.compare(rows, vary="arm")
    assert (found.vary, found.cells[0].treatment, found.pick) == ("tag:arm", "new", None)


def test_wrong_spellings_are_refused_with_the_right_one():
    with pytest.raises(InputError, match="--vary arm"):
        effortgate.compare(table(), vary="model", control=f"{BIG}@high")
    twice = CliRunner().invoke(root, ["compare", "--vary", "model", "--vary", "effort"])
    assert (twice.exit_code, "--vary arm" in twice.stderr) == (2, True)


def test_the_public_grid_has_one_pick(samples):
    assert effortgate.compare(samples / "tables/grid.csv").pick == Pick(
        harness="claude-code", model=BIG, effort="medium"
    )
