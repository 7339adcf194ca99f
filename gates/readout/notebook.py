"""An answer and its table as HTML, for a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

from effortgate.gates.readout.client_settings import ClientSetting


def fragment(
    answer: str, rows: Sequence[Mapping[str, str]], remarks: Iterable[str], settings: Iterable[ClientSetting]
) -> str:
    """Each row maps the columns' titles to its text. The notebook supplies the style."""
    # These classes keep a notebook from reading the text between dollar signs as mathematics.
    parts = ['<div class="tex2jax_ignore mathjax_ignore">', f"<p><strong>{escape(answer)}</strong></p>"]
    if rows:
        parts += ["<table>", _row("th", rows[0].keys()), *(_row("td", row.values()) for row in rows), "</table>"]
    parts += [f"<p>{escape(remark)}</p>" for remark in remarks]
    parts += [f"<p>{escape(setting.instruction)}</p><pre>{escape(setting.line)}</pre>" for setting in settings]
    return "\n".join([*parts, "</div>"])


def _row(tag: str, texts: Iterable[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"
