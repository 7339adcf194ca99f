"""An MLflow store as an input: which one a user means, opening it, and finding its experiments."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from effortgate.tracking.basics.databases import SQLITE_MAGIC, tables_in
from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.mirror.target import is_database, is_remote, sqlite_uri, without_secrets

if TYPE_CHECKING:
    from effortgate.tracking.from_mlflow.contents import Experiment, Store

_URI = re.compile(r"[a-z][a-z0-9+.-]+://", re.I)
_MOST_LISTED = 20


class MlflowSource(NamedTuple):
    uri: str
    experiments: tuple[str, ...] = ()
    """Their names. A store that has only one needs none."""

    def __str__(self) -> str:
        if self.uri.startswith("sqlite:///"):
            return unquote(self.uri.removeprefix("sqlite:///"))
        return without_secrets(self.uri, self.uri)


def uri_of(given: str | os.PathLike[str]) -> str | None:
    """The tracking URI that an input stands for, if it is a URI or one of MLflow's stores on disk."""
    if isinstance(given, str) and (_URI.match(given) or (given == "databricks" and not os.path.exists(given))):
        return given.rstrip("/")
    path = Path(given)
    if os.path.isfile(path / "0" / "meta.yaml") and os.path.isdir(path / ".trash"):  # MLflow's old file store
        return path.resolve().as_uri()
    return sqlite_uri(path) if _is_mlflow_database(path) else None


def _is_mlflow_database(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            if file.read(len(SQLITE_MAGIC)) != SQLITE_MAGIC:
                return False
        tables = tables_in(path)
    except OSError:
        return False
    except InputError:  # busy or damaged, which reading it will wait for or tell of
        return "mlflow" in path.name
    return {"experiments", "runs", "latest_metrics"} <= tables


@contextmanager
def open_source(source: MlflowSource) -> Iterator[tuple["Store", list["Experiment"]]]:
    """The store and the experiments. A failure of the store, on opening or in the block, becomes a `StoreError`."""
    from effortgate.tracking.mirror.failures import reading_errors

    try:
        with reading_errors(source.uri), _open(source.uri) as store:
            yield store, _experiments(store, source)
    except InputError as error:
        raise InputError(error.reason, error.path or str(source), error.line) from None


@contextmanager
def _open(uri: str) -> Iterator["Store"]:
    if is_remote(uri):
        from effortgate.tracking.from_mlflow.server import Server

        yield Server(uri)
    elif is_database(uri):
        from effortgate.tracking.from_mlflow.database import Database, connect

        with connect(uri) as connection:
            yield Database(connection)
    else:
        raise InputError(
            "is neither an MLflow server nor a database. For a folder of runs, name the address of an "
            "`mlflow server` on it, or copy it into a database with `mlflow migrate-filestore`"
        )


def _experiments(store: "Store", source: MlflowSource) -> list["Experiment"]:
    if not source.experiments:
        theirs = _users_own(store)
        if len(theirs) != 1:
            raise InputError(f"name an experiment with --mlflow-experiment. {_choices(theirs)}")
        return theirs
    found = []
    for name in dict.fromkeys(source.experiments):
        if not (named := store.experiments(name)):
            raise InputError(f"has no experiment {quoted(name)}. {_choices(_users_own(store))}")
        found += named
    return found


def _users_own(store: "Store") -> list["Experiment"]:
    """Without effortgate's, and without the one that MLflow makes unless it was used."""

    def is_unused(experiment: "Experiment") -> bool:
        return experiment.id == "0" and not any(store.runs(experiment)) and not any(store.traces(experiment))

    return [
        each for each in store.experiments() if each.name.split("/")[-2:-1] != ["effortgate"] and not is_unused(each)
    ]


def _choices(experiments: list["Experiment"]) -> str:
    names = sorted(experiment.name for experiment in experiments)
    more = f", and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return f"It has {', '.join(map(quoted, names[:_MOST_LISTED]))}{more}" if names else "It has none of your own"
