import os
import pty
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import effortgate
from effortgate.cli.root import root
from effortgate.reports.result import answer_blocks
from effortgate.reports.terminal import to_terminal
from effortgate.tracking.basics.times import now
from readme import steps_with_output
from support import EFFORTGATE, at, cli, cli_json, history, log, only_session, start, write

HOSTILE = "<script>alert(1)</script>[red]x[/red] | *b* [l](http://e.example) $a^$ `c` \x1b[31m{{7*7}}"


def commands(group=root, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


def test_every_help_has_an_example_of_its_own_command():
    for path, command in commands():
        assert f"effortgate {' '.join(path)}" in command.epilog


def test_every_public_name_resolves():
    assert all(getattr(effortgate, name).__name__ == name for name in effortgate.__all__)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("log --reward 1.5", "reward 1.5 is outside [0, 1]"),
        ("log --reward nan", "not a finite number"),
        ("log --cost -1", "cost_usd -1 is negative"),
        ("log --transcript gone.jsonl", "gone.jsonl: cannot be read"),
        ("import picture.png", "picture.png: is not a text file"),
        ("gate nothing", "no experiment 'nothing'"),
        ("trace nothing", "no session has the id"),
        ("select --category c", "pass --arm"),
        ("grade .", "there is no journal"),
        ("grade missing.md", "missing.md"),
        ("export no/such/folder.csv", "cannot be written"),
        ("sessions --home picture.png/home", "cannot be used"),
    ],
)
def test_bad_input_gets_one_line(arguments, words):
    write("picture.png", b"\x89PNG" + b"\0" * 99)
    done = cli(*arguments.split(), status=1)
    assert (done.stdout, done.stderr.count("\n"), words in done.stderr) == ("", 1, True)


def test_wrong_usage_exits_two():
    assert "K=V" in cli("log", "--tag", "novalue", status=2).stderr


def test_a_bulk_import_lands_the_good_rows_and_exits_one():
    result = cli_json("import", write("t.csv", "model,effort,reward\nm,low,1\nm,low,7\nm,,1\n"), status=1)
    assert (result["new"], result["skipped"]) == (
        2,
        [{"path": "t.csv", "line": 3, "reason": "reward 7 is outside [0, 1]"}],
    )
    assert "1 of 2 have a known effort and a reward. The rest:" in cli("import", "t.csv", status=1).stdout


def test_json_shows_the_models_that_the_api_returns():
    logged = cli_json("log", "--harness", "h", "--model", "m", "--reward", "1", "--tag", "a=b=c", "--lesson", "x")
    assert [logged] == cli_json("sessions", "--tag", "a=b=c") == [only_session().model_dump(mode="json")]
    assert cli_json("sessions", "--effort", "low") == []


def test_init_says_when_the_new_home_hides_the_one_in_use(tmp_path, monkeypatch):
    monkeypatch.delenv("EFFORTGATE_HOME")
    log("in-the-default-home")
    default = tmp_path / "user/.local/share/effortgate"
    assert f"`effortgate init --home {default}`" in CliRunner().invoke(root, ["init"]).stderr
    for arguments in (["init"], ["init", "--home", str(default)]):
        done = CliRunner().invoke(root, arguments)
        assert (done.exit_code, done.stderr) == (0, "")


def test_the_home_is_the_flag_then_the_variable_then_the_nearest_settings(tmp_path, monkeypatch):
    for arguments in (["--home", "a", "init"], ["init", "--home", "a"]):
        assert cli_json(*arguments)["home"] == str(tmp_path / "work/a")
    monkeypatch.chdir(write("a/deep/file", "").parent)
    log("by-variable")
    monkeypatch.delenv("EFFORTGATE_HOME")
    log("by-settings")
    assert only_session(home=tmp_path / "work/a").session_id == "by-settings"
    monkeypatch.chdir(tmp_path)
    log("by-default")
    assert (tmp_path / "user/.local/share/effortgate/mlruns/ledger.db").exists()


def test_completion_offers_experiments():
    start("triage-medium")
    variables = {"_EFFORTGATE_COMPLETE": "bash_complete", "COMP_WORDS": "effortgate gate tr", "COMP_CWORD": "2"}
    assert cli(env=os.environ | variables).stdout == "plain,triage-medium\n"
    assert "_EFFORTGATE_COMPLETE" in cli("completion", "zsh").stdout


@pytest.mark.parametrize(("variables", "styled"), [({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False)])
def test_no_color_on_a_terminal(variables, styled):
    log(reward=1)
    screen, terminal = pty.openpty()
    subprocess.run([EFFORTGATE, "arms"], stdout=terminal, env=os.environ | {"TERM": "xterm"} | variables, check=True)
    assert (b"\x1b[" in os.read(screen, 65536)) == styled
    os.close(screen)
    os.close(terminal)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name == "href"]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_html_markdown_and_the_terminal():
    history({"high": [0.2, 0.3] * 12, "medium": [0.8, 0.9] * 12}, category=HOSTILE, model=HOSTILE)
    start(HOSTILE, categories=[HOSTILE, "empty"], models=HOSTILE, since=at())
    shown = HOSTILE.replace("\x1b", "\\x1b")
    for report in (effortgate.report(HOSTILE), effortgate.report()):
        for page in (Page(report.html), Page(MarkdownIt("commonmark").enable("table").render(report.markdown))):
            assert shown in page.text
            assert not page.tags & {"script", "em", "img"}
            assert not [link for link in page.links if not link.startswith(("#", "data:,"))]
    for arguments in (["gate", HOSTILE], ["arms", "--by-category"], ["sessions"], ["experiment", "list"]):
        output = cli(*arguments, status=None, env=os.environ | {"COLUMNS": "400"}).stdout
        assert (shown in output, "\x1b" in output) == (True, False)


def test_a_report_leads_with_the_verdict_and_prices_the_switch():
    history({"high": [0.2, 0.3] * 15, "medium": [0.8, 0.9] * 15}, start=(now() - at(days=10)).total_seconds() / 60)
    history({"low": [0.5] * 50}, start=(now() - at(days=1)).total_seconds() / 60, name="another-arm.csv")
    start(since=at())
    cli("report", "trial")
    markdown, html = Path("report-trial.md").read_text(), Path("report-trial.html").read_text()
    assert markdown.startswith("## medium is better than high for triage, at 0.5× the cost.\n")
    assert "saves $1.00 a session, or $1,000 in a thousand." in Page(html).text
    assert (html.count("<svg"), "medium ★" in html, "high ★" in html, "://" in html) == (1, True, False, False)


def test_the_demo_shows_everything_and_never_mixes_with_a_real_store(home, monkeypatch):
    log("real")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unsupported://the-demo-must-not-use-this")
    assert "never mixes" in cli("demo", "--home", home, status=1).stderr
    made = cli_json("demo")
    assert {gate["state"] for gate in made["gates"]} == {"conclusive", "inconclusive", "observing", "not_started"}
    assert {lesson["status"] for lesson in made["lessons"]} == {"helpful", "harmful", "unclear"}
    assert made["checkpoints"][-1]["directive"].startswith("FLAG")
    assert made["gates"][0]["summary"] == "medium is no worse than high for triage, at 0.59× the cost."
    assert [(cell["verdict"], cell["tasks_lost"]) for cell in made["replay"]["cells"]] == [("worse", 7)]
    assert made["search"]["pick"] == {"harness": "claude-code", "model": "claude-sonnet-5-6", "effort": "medium"}
    steps = " ".join(effortgate.report(home=made["home"]).markdown.split())
    assert "run claude-sonnet-5-6 at high effort, which is safe for all" in steps
    assert "run claude-sonnet-5-6 at medium effort" not in steps, "the search's pick may not undo that setting"
    store = Path(made["home"], "mlruns")
    replayed = effortgate.sessions(category="replay", home=made["home"])
    report = effortgate.report("replay-low", home=made["home"])
    diffs = [path.as_uri() for path in store.glob("replays/*/*.diff") if "+    return " in path.read_text()]
    assert len(set(diffs) & set(Page(report.html).links)) >= 14
    assert "Simulated data" in Page(report.html).text
    assert only_session().session_id == "real"
    assert "simulated" in cli("log", "--reward", "1", "--home", made["home"], status=1).stderr
    assert effortgate.sync(home=made["home"]).pushed == made["imported"]["new"] + len(replayed)
    mirrored = [path.read_text() for path in (store / "artifacts").rglob("*") if path.is_file()]
    assert sum("Tasks by arms" in text for text in mirrored) == 4
    for private in ("return text", "counts the words", str(store / "replays")):  # a diff, a prompt, and their folder
        assert not any(private in text for text in mirrored)
    monkeypatch.setenv("EFFORTGATE_HOME", made["home"])
    for arguments in (
        "arms",
        "sessions",
        "audit",
        "lessons report",
        "experiment list",
        "guard report",
        "gate code-low",
    ):
        assert max(map(len, cli(*arguments.split()).stdout.splitlines())) <= 80, arguments
    assert_the_readme_shows_what_is_printed(made["home"])


def assert_the_readme_shows_what_is_printed(demo_home):
    for step in steps_with_output():
        match step.arguments:
            case ["compare", *_]:
                continue  # real data, which test_docs.py checks
            case ["tune", *_]:  # ends on this, once its search is over
                printed = click.unstyle(to_terminal(answer_blocks(effortgate.gate("tune-shop", home=demo_home), None)))
            case _:
                printed = cli(*step.arguments, "--home", demo_home).stdout
        assert step.is_shown_in(printed), printed


def test_an_id_is_accepted_as_sessions_shows_it():
    ids = ["4da8d241-8fbc-490f-bab0-01b391668ade", "nightly-build-of-monday", "task-12"]
    for session_id in ids:
        log(session_id, cost=0.008)
    rows = [line.split() for line in cli("sessions").stdout.splitlines()[2:]]
    assert [row[-1] for row in rows] == ["0.008"] * 3
    for row, session_id in zip(rows, ids, strict=True):
        assert effortgate.log(session_id=row[0], reward=1).session_id == session_id
        assert [session.reward for session in effortgate.sessions(session_id=row[0])] == [1]
    assert effortgate.log(session_id="4da8d241-8fb", reward=0).session_id == ids[0]
    assert effortgate.log(session_id="task-1", reward=0).session_id == "task-1"
    log("nightly-build-of-friday")
    with pytest.raises(effortgate.InputError, match="several"):
        effortgate.log(session_id=rows[1][0], reward=0)


def test_the_api_names_tags_that_are_not_a_mapping():
    for call in (effortgate.log, effortgate.sessions):
        with pytest.raises(effortgate.InputError, match="must map names"):
            call(tags=["a=b"])
    assert effortgate.to_dataframe(log(tags={"a": "b"}))["tag:a"].tolist() == ["b"]
