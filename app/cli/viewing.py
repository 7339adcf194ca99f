"""`ui` and `report`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

import effortgate
from effortgate.cli.options import FILE, command, experiment_names
from effortgate.cli.output import say, show_json
from effortgate.reports.blocks import visible
from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.text_files import write_atomically

if TYPE_CHECKING:
    from effortgate.mirroring.serving import Links


@command("ui", "effortgate ui", "effortgate ui triage-medium --port 5001")
@click.argument("name", required=False, shell_complete=experiment_names)
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True, help="On loopback only.")
@click.option("--no-browser", is_flag=True, help="Only print the links.")
def ui(home: str | None, sync: bool, as_json: bool, name: str | None, port: int, no_browser: bool) -> None:
    """Open the overview, or one experiment's report, in a browser."""

    def ready(links: "Links") -> None:
        if as_json:
            show_json(links)
            return
        say(f"Open {links.url}", lead=True)
        for title, url in links.links.items():
            if url != links.url:
                click.echo(f"  {title}: {visible(url)}")
        if links.serving:
            say("Ctrl-C stops the server.")

    effortgate.ui(name, port=port, browser=not no_browser, sync=sync, on_ready=ready, home=home)


@command("report", "effortgate report triage-medium", "effortgate report triage-medium --format markdown -o -")
@click.argument("name", required=False, shell_complete=experiment_names)
@click.option(
    "--output", "-o", type=FILE, help="One file, or - for standard output. By default report-NAME.html and .md."
)
@click.option(
    "--format", "form", type=click.Choice(["html", "markdown"]), help="Only this one. By default the suffix says."
)
def report(home: str | None, as_json: bool, name: str | None, output: str | None, form: str | None) -> None:
    """Write the report on one experiment, or the overview."""
    if output == "-" and as_json:
        raise click.UsageError("--json and -o - both want standard output.")
    made = effortgate.report(name, home=home)
    texts = {"html": made.html, "markdown": made.markdown}
    if output == "-":
        click.echo(texts[form or "markdown"], nl=False)
        return
    paths = _report_paths(name, output, form)
    for kind, path in paths.items():
        try:
            write_atomically(path, texts[kind].encode())
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", path) from None
    if as_json:
        show_json({"summary": made.summary, **{kind: str(path.resolve()) for kind, path in paths.items()}})
    else:
        say(made.summary, lead=True)
        say(f"Wrote {' and '.join(map(str, paths.values()))}")


def _report_paths(name: str | None, output: str | None, form: str | None) -> dict[str, Path]:
    """The file for each form of the report that is wanted."""
    if output and not Path(output).is_dir():
        path = Path(output)
        form_by_suffix = "markdown" if path.suffix.lower() in (".md", ".markdown") else "html"
        return {form or form_by_suffix: path}
    folder = Path(output or "")
    stem = "-".join(["report", *re.findall(r"\w+", name or "")])[:80]
    paths = {"html": folder / f"{stem}.html", "markdown": folder / f"{stem}.md"}
    return {form: paths[form]} if form else paths
