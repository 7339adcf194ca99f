"""What `compare` returns: its findings, able to show themselves."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from effortgate.gates.compare.results import Findings
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import write_atomically

MARKDOWN_SUFFIXES = (".md", ".markdown")


class Comparison(Findings):
    """What one look at finished sessions lets you conclude. In a notebook it shows as tables and charts."""

    notices: list[Notice] = []  # noqa: RUF012
    """Everything that was wrong with the files read. `warnings` has the first few."""

    @classmethod
    def of(cls, findings: Findings, first_warnings: Sequence[str], notices: Sequence[Notice] = ()) -> "Comparison":
        """The findings, with what there is to say about where their sessions came from."""
        added = {"warnings": [*first_warnings, *findings.warnings], "notices": notices}
        return cls.model_validate(dict(findings) | added)

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        from effortgate.reports.comparison import render  # the charts are slow to import

        return render.to_html(self)

    def to_markdown(self) -> str:
        """The report, without its charts."""
        from effortgate.reports.comparison import render

        return render.to_markdown(self)

    def write(self, path: str | PathLike[str]) -> None:
        """Write the report: as Markdown if the name ends in `.md`, and otherwise as HTML."""
        path = Path(path)
        text = self.to_markdown() if path.suffix.lower() in MARKDOWN_SUFFIXES else self.to_html()
        try:
            write_atomically(path, text.encode())
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", path) from None

    def _repr_html_(self) -> str:
        from effortgate.reports.comparison import render

        return render.to_html_fragment(self)
