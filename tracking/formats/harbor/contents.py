"""Loading whichever of a trial's files are there. One that is broken does not keep the others from counting."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.json_lines import first_object
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import unreadable
from effortgate.tracking.formats.harbor import layout
from effortgate.tracking.formats.harbor.result import TrialResult, load_result
from effortgate.tracking.formats.harbor.trajectory import Chain, first_file, load_chain
from effortgate.tracking.harnesses.registry import known_harnesses
from effortgate.tracking.harnesses.threads import ThreadLog


@dataclass
class TrialFiles:
    """What a trial's files hold."""

    named: Path
    """The file that led to the trial. Notices are reported under its name."""
    folder: Path
    has_steps: bool = False
    result: TrialResult | None = None
    chains: dict[str, Chain] = field(default_factory=dict)
    """By the prefix of their threads' names, which is `STEP/` in a trial of several steps, and otherwise empty."""
    logs: list[ThreadLog] = field(default_factory=list)
    sources: list[Path] = field(default_factory=list)
    """The files and folders whose change, or arrival, would change the session."""
    notices: list[Notice] = field(default_factory=list)

    def take_result(self, path: Path) -> None:
        self.sources.append(path)
        if path.is_file():
            with self._noting_faults(path):
                self.result = load_result(path)

    def take_trajectory(self, path: Path, prefix: str = "") -> None:
        self.sources.append(path)
        if path.is_file():
            with self._noting_faults(path):
                self.chains[prefix] = load_chain(path)
                self.sources += self.chains[prefix].files

    def take_transcripts(self, agent_folder: Path) -> None:
        files, folders = layout.transcripts(agent_folder)
        self.sources += [agent_folder / layout.TRANSCRIPTS, *folders, *files]
        for path in files:
            with self._noting_faults(path):
                for finding in _read_transcript(path):
                    if isinstance(finding, ThreadLog):
                        self.logs.append(finding)
                    else:
                        self._note(path, finding)

    @contextmanager
    def _noting_faults(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._note(path, Notice(unreadable(error, path).reason))
        except InputError as error:
            self._note(Path(error.path or path), Notice(error.reason, error.line))

    def _note(self, path: Path, notice: Notice) -> None:
        if path.resolve() != self.named.resolve():
            notice = Notice(str(notice.in_file(path)), refused=notice.refused)
        self.notices.append(notice)


def load_trial(path: Path) -> TrialFiles:
    """Everything that belongs with a result, a trajectory or a harness's log."""
    folder = layout.trial_of(path)
    if folder and (path.name == layout.RESULT or layout.is_record_of_a_trial(path)):
        return _of_folder(path, folder)
    if layout.is_trial_result(layout.object_in(path)):  # it was saved under another name
        contents = TrialFiles(path, path.parent)
        contents.take_result(path)
        return contents
    first = first_file(path)
    if folder and layout.is_record_of_a_trial(first):
        return _of_folder(path, folder)
    return _of_loose_trajectory(path, first)


def _of_folder(named: Path, folder: Path) -> TrialFiles:
    contents = TrialFiles(named, folder, sources=[folder / layout.STEPS])
    contents.take_result(folder / layout.RESULT)
    agent_folders = layout.agent_folders(folder)
    contents.has_steps = agent_folders != [folder / layout.AGENT]
    for agent_folder in agent_folders:
        prefix = f"{agent_folder.parent.name}/" if contents.has_steps else ""
        contents.take_trajectory(agent_folder / layout.TRAJECTORY, prefix)
        contents.take_transcripts(agent_folder)
    if not contents.chains:
        contents.take_trajectory(folder / layout.TRAJECTORY)
    if not contents.chains and contents.result and contents.result.step_results:
        contents.has_steps = True
    return contents


def _of_loose_trajectory(named: Path, first: Path) -> TrialFiles:
    """A trajectory not where Harbor puts it. A result in its folder, or above its `agent` folder, is its own."""
    folder = first.resolve().parent
    contents = TrialFiles(named, folder)
    contents.take_trajectory(first)
    for place in [folder, folder.parent] if folder.name == layout.AGENT else [folder]:
        contents.sources.append(place / layout.RESULT)
        if contents.chains and layout.is_trial_result(layout.object_in(place / layout.RESULT)):
            contents.take_result(place / layout.RESULT)
            break
    return contents


def _read_transcript(path: Path) -> Iterator[ThreadLog | Notice]:
    """Nothing for a file that is no transcript, such as a harness's history of prompts."""
    harnesses = known_harnesses()
    if row := first_object(path, lambda row: any(harness.recognises(row) for harness in harnesses)):
        yield from next(harness for harness in harnesses if harness.recognises(row)).read(path)
