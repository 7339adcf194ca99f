"""What is particular to gptme: its flags under `run`, and the lessons that it injects itself."""

import json

from clients.bills import assert_billed
from clients.pinned import CLAUDE_CODE, GPTME
from support import only_session, write


def test_it_is_given_an_arm_of_its_own_harness(machine, api):
    arms = ["--arm", CLAUDE_CODE.arm("high"), "--arm", GPTME.arm("low")]
    machine.effortgate("run", "--category", "code", *arms, "--", *GPTME.command(api.prompt("work", GPTME.last_reply)))
    assert (only_session().arm, api.requests[0].effort) == (GPTME.arm("low"), "low")


def test_a_command_with_placeholders_for_its_flags(machine, api):
    flags = ["-m", "anthropic/{model}", "--name", "{session_id}"]
    machine.effortgate(*GPTME.run(), *GPTME.command(api.prompt("work", GPTME.last_reply), *flags))
    session = only_session()
    assert (session.arm, session.effort_source) == (GPTME.arm("low"), "transcript")
    assert_billed(machine, session)


def test_import_reads_which_lessons_it_injected(machine, api):
    for name, keyword in {"read-first": "flaky widget", "unrelated": "moon landing"}.items():
        write(
            machine.repo / f"lessons/{name}.md", f"---\nmatch:\n  keywords: [{keyword}]\n---\n# Mind the {name} rule\n"
        )
    prompt = api.prompt("work", GPTME.shell("ls"), GPTME.last_reply) + " fix the flaky widget"
    machine.call(*GPTME.command(prompt, "-m", f"anthropic/{GPTME.model}", "--name", "one")).check_returncode()
    machine.effortgate("import")
    assert "Mind the read-first rule" in json.dumps(api.requests[-1].body)
    assert [lesson for lesson in only_session().lessons if lesson in ("read-first", "unrelated")] == ["read-first"]
