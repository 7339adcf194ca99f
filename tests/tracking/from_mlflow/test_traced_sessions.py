"""Sessions from agents' OpenTelemetry traces, and rewards from feedback on any session's traces."""

import os

import mlflow
import pytest
from mlflow.entities import AssessmentSource

import effortgate
from browser import chromium
from effortgate.tracking.from_mlflow.database import Database
from effortgate.tracking.from_mlflow.server import Server
from effortgate.tracking.ledger.intake import Intake
from effortgate.tracking.sessions.record import LATER, SessionKey
from effortgate.workspace.opening import open_workspace
from support import SONNET, at, cli, cli_json, log, only_session, prompt, reply, write


@pytest.fixture
def fetched(monkeypatch):
    """The ids of the traces whose spans were fetched."""
    ids = []
    for store in (Database, Server):

        def spans(self, experiment, traces, real=store.spans):
            ids.extend(trace.id for trace in traces)
            return real(self, experiment, traces)

        monkeypatch.setattr(store, "spans", spans)
    return ids


@pytest.fixture
def follow(theirs, mlflow, configure):
    def setting(more=""):
        configure(f"[mlflow]\nuri = '{theirs.uri}'\nexperiments = ['{theirs.name}']\nfeedback = 'quality'\n{more}")

    setting()
    return setting


def transcript(session="s", turns=1):
    rows = [prompt(session)]
    for turn in range(turns):
        rows.append(reply(session, f"{session}{turn}", minute=turn + 1, effort="low"))
    return write(f"{session}.jsonl", rows)


def test_claude_codes_traces_are_a_session_and_only_new_spans_are_fetched(theirs, fetched):
    team = {"team": "payments", "category": "code", "process.command_args": "private", "api_key": "private"}
    subagent = {"agent_id": "a1", "model": "claude-haiku-4-5", "output_tokens": 7000, "effort": "high"}
    theirs.claude_turn("s", 0, {}, subagent, {"query_source_safe": "compact", "effort": "max"}, resource=team)
    assert theirs.import_().new == 1
    session = only_session()
    assert (session.harness, session.model, session.effort, session.category) == ("claude-code", SONNET, "low", "code")
    assert (session.cost_usd, session.cost_source, session.output_tokens) == (0.75, "reported", 7020)
    assert (session.tags, session.client_version) == ({"team": "payments", "user": "0123456789ab"}, "2.1.358")

    fetched.clear()
    assert (theirs.import_().unchanged, fetched) == (1, [])
    refused = {"success": False, "status_code": 429, "input_tokens": 0, "output_tokens": 0, "cost_usd": 0}
    later = theirs.claude_turn("s", 5, {}, refused | {"error": "slow down"}, resource=team)
    assert (theirs.import_().updated, fetched) == (1, [later])
    session = only_session()
    assert (session.cost_usd, session.ended_at, session.failure) == (1, at(6), "rate_limit")


def test_a_teams_money_is_told_by_user(theirs):
    one, two = "one@example.invalid", "two@example.invalid"
    for session, user in enumerate([one, two, two]):
        request = {"session.id": f"s{session}", "user.email": user, "cost_usd": 2, "output_tokens": 10}
        theirs.send([("claude_code.llm_request", None, (0, 1), request)])
    theirs.import_()
    groups = cli_json("spend", "--by", "tag:user")["groups"]
    assert [(each["tag:user"], each["cost_usd"]) for each in groups] == [(two, 4), (one, 2)]
    assert two in cli("spend", "--by", "tag:user").stdout


def test_spans_that_arrive_later_add_to_their_trace(theirs):
    trace = os.urandom(16)
    for requests in (1, 3):
        theirs.claude_turn("s", 0, *[{}] * requests, trace=trace)
        theirs.import_()
        assert only_session().cost_usd == 0.25 * requests


@pytest.mark.parametrize("first", ["traces", "transcript"])
def test_a_session_with_traces_and_a_transcript_is_billed_once(theirs, first, tmp_path):
    effortgate.import_(transcript(), home=tmp_path / "alone")
    alone = only_session(home=tmp_path / "alone")
    theirs.claude_turn("s", 0, {"cost_usd": alone.cost_usd})
    steps = [theirs.import_, lambda: effortgate.import_(transcript())]
    for step in steps if first == "traces" else steps[::-1]:
        step()
    assert only_session().model_dump(exclude={"tags"}) == alone.model_dump(exclude={"tags"})

    theirs.claude_turn("s", 10, {"cost_usd": 1})  # on which the transcript here is behind
    theirs.import_()
    assert (only_session().cost_usd, only_session().branch) == (pytest.approx(alone.cost_usd + 1), "main")


def test_a_session_with_both_spends_each_days_money_once(theirs):
    effortgate.import_(transcript())
    theirs.claude_turn("s", 0, {"cost_usd": 3})
    theirs.claude_turn("s", 24 * 60, {"cost_usd": 1, "output_tokens": 900})
    theirs.import_()
    assert sorted(day.cost_usd for day in effortgate.spend(by="day").groups) == [1, 3]


def test_the_part_of_a_session_after_clear_is_billed_once_too(theirs):
    effortgate.import_([transcript(), transcript("cleared")])
    both = sum(each.cost_usd for each in effortgate.sessions())
    with open_workspace(None) as workspace, workspace.ledger.transaction():
        Intake(workspace.ledger).attach(SessionKey("claude-code", "cleared"), SessionKey("claude-code", "s"), LATER)
    for session in ("s", "cleared"):
        theirs.claude_turn(session)
    theirs.import_()
    assert only_session().cost_usd == pytest.approx(both)


def test_turns_after_a_reward_are_billed_but_are_not_what_it_is_about(theirs):
    effortgate.log(session_id="s", reward=1)
    for minutes in ((10, 0), (30, 20)):
        for minute in minutes:
            theirs.claude_turn("s", minute)
        theirs.import_()
    assert (only_session().cost_usd, only_session().resumed.before.cost_usd) == (1, 0.5)


def test_a_forgotten_session_does_not_return_with_its_next_trace(theirs):
    theirs.claude_turn("s")
    theirs.import_()
    effortgate.forget(session_id="s")
    theirs.rate(theirs.claude_turn("s", 5), True)
    assert (theirs.import_().forgotten, effortgate.sessions()) == (1, [])
    theirs.import_(replace=True)
    assert (only_session().cost_usd, only_session().reward) == (0.5, 1)


def test_codexs_turns_are_a_session_with_its_subagent(theirs):
    def turn(thread, parent, minutes, tokens):
        counts = {"input": tokens, "cached_input": tokens // 2, "output": tokens // 10}
        usage = {f"codex.turn.token_usage.{kind}_tokens": str(count) for kind, count in counts.items()}
        arm = {"model": "gpt-5.5", "codex.turn.reasoning_effort": "low" if thread == "t" else "high"}
        return "session_task.turn", parent, minutes, {"thread.id": thread} | arm | usage

    request = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
    theirs.send([("initialize", None, (0, 0), {"thread.id": "5"})])
    theirs.send([turn("t", None, (0, 3), 4000), ("handle_responses", 0, (0, 1), request), turn("u", 0, (1, 2), 8000)])
    assert theirs.import_().new == 1
    session = only_session()
    assert (session.harness, session.session_id, session.effort) == ("codex", "t", "low")
    assert (session.input_tokens, session.cache_read_tokens, session.output_tokens) == (6000, 6000, 1200)
    assert session.cost_usd == pytest.approx((6000 * 5 + 6000 * 0.5 + 1200 * 30) / 1e6)


def test_feedback_joins_the_transcript_whichever_comes_first(theirs, home):
    effortgate.import_(transcript("early"))
    for session in ("early", "late"):
        theirs.rate(theirs.turn(session), session == "early")
    assert theirs.import_().waiting == 1
    effortgate.import_(transcript("late"))
    found = {(each.session_id, each.effort, each.reward, each.reward_source) for each in effortgate.sessions()}
    assert found == {("early", "low", 1, "human"), ("late", "low", 0, "human")}
    assert not any(b"private" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_which_feedback_counts_as_sync_follows_it(theirs, follow):
    def rewards():
        effortgate.sync()
        return only_session().rewards

    log("s", effort="low")
    first, second, _unrated = (theirs.turn("s", minute) for minute in (0, 10, 100_000))
    assert rewards() == {}
    last = theirs.rate(second, 0.5)
    theirs.rate(first, 0.25)
    theirs.rate(first, 1, name="tone")
    assert rewards() == {"human": 0.5}
    other = theirs.rate(second, 1, by="second")
    judged = theirs.rate(second, "no", source="LLM_JUDGE")
    assert (rewards(), only_session().reward) == ({"human": 0.75, "judge": 0}, 0.75)

    person = AssessmentSource("HUMAN", "first")
    mlflow.override_feedback(trace_id=second, assessment_id=judged.assessment_id, value="yes", source=person)
    whole = theirs.rate(first, 0.125, session="s")
    assert rewards() == {"human": 0.125, "judge": 1}
    for each in (whole, last, other):
        mlflow.delete_assessment(each.trace_id, each.assessment_id)
    assert rewards() == {"human": 0.25, "judge": 1}
    assert effortgate.sync().pulled == 0
    assert effortgate.rate(4, session_id="s").reward_source == "explicit"


def test_a_reward_goes_with_its_feedback_and_outlives_its_trace(theirs, follow):
    given = {session: theirs.rate(theirs.claude_turn(session), True) for session in ("unrated", "expired")}
    theirs.claude_turn("recent", 100_000)
    assert effortgate.sync().pulled == 3
    mlflow.delete_assessment(given["unrated"].trace_id, given["unrated"].assessment_id)
    theirs.client.delete_traces(theirs.id, trace_ids=[given["expired"].trace_id])
    effortgate.sync()
    assert {each.session_id: each.reward for each in effortgate.sessions()} == {
        "unrated": None,
        "expired": 1,
        "recent": None,
    }


def test_scores_off_the_scale_take_back_every_reward_and_hold_up_no_session(theirs, follow):
    theirs.rate(theirs.claude_turn("worst"), 1)
    effortgate.sync()
    theirs.rate(theirs.claude_turn("good"), 4)
    with pytest.raises(effortgate.StoreError, match=r"reward 4 is outside.*reward_scale.*backlog \(0\)"):
        effortgate.sync()
    assert [each.reward for each in effortgate.sessions()] == [None, None]
    follow("reward_scale = [1, 5]")
    effortgate.sync()
    assert {each.session_id: each.reward for each in effortgate.sessions()} == {"worst": 0, "good": 0.75}


def test_of_several_kinds_of_feedback_one_is_asked_for(theirs):
    for effort in ("low", "high"):
        trace = theirs.claude_turn(effort, 0, {"effort": effort})
        theirs.rate(trace, effort == "high")
        theirs.rate(trace, "a private reply, quoted", name="remark")
    result = theirs.import_()
    assert (result.new, result.refused, result.usable) == (2, 1, 0)
    with pytest.raises(effortgate.InputError, match=r"quality.*remark.*--column reward=NAME"):
        theirs.compare()
    with pytest.raises(effortgate.InputError, match="is no number") as refusal:
        theirs.compare(columns={"reward": "remark"})
    assert "private" not in str(refusal.value)
    assert theirs.compare(columns={"reward": "quality"}).cells[0].difference == -1


@pytest.mark.services
@pytest.mark.parametrize("theirs", ["server"], indirect=True)
def test_a_rating_given_in_mlflows_ui_changes_an_arms_mean(theirs, follow):
    def means():
        cli("sync")
        return {(arm.n, arm.mean_reward) for arm in effortgate.arms()}

    effortgate.import_([transcript("earlier"), transcript("rated")])
    theirs.rate(theirs.turn("earlier"), False)
    trace = theirs.turn("rated")
    assert means() == {(1, 0)}
    with chromium() as page:
        page.add_init_script("localStorage['mlflow.assistant.fab.autoOpenedOnFirstLoad_v1'] = 'true'")
        page.goto(f"{theirs.uri}/#/experiments/{theirs.id}/traces?selectedEvaluationId={trace}")
        page.get_by_role("button", name="Assess").first.click()
        page.get_by_role("button", name="Add feedback").first.click()
        page.get_by_role("menuitem", name="Human feedback").click()
        page.get_by_placeholder("Enter a feedback name").fill("quality")
        page.keyboard.press("Tab")
        with page.expect_response(lambda response: response.url.endswith("/assessments") and response.ok):
            page.get_by_role("button", name="Create", exact=True).click()  # True is chosen already
    assert means() == {(2, 0.5)}
