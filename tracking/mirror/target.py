"""Which MLflow store a home mirrors to, and how to speak of it without giving away a secret."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from effortgate.tracking.basics.home import Home
from effortgate.tracking.sessions.settings import Settings

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
_CREDENTIALS = re.compile(r"(?<=://)([^/\s]*)@")
_SECRET_PARAMETER = re.compile(r"((?:password|token|secret|key)=)[^&\s'\"]+", re.I)


def uri_path(path: Path) -> str:
    """A path as part of a URI. Only the characters that a URI would misread are escaped, so others stay legible."""
    return str(path).replace("%", "%25").replace("?", "%3F").replace("#", "%23")


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{uri_path(path)}"


def own_uri(home: Home) -> str:
    """The tracking URI of the store inside a home."""
    return sqlite_uri(home.mlflow_db)


def tracking_uri(home: Home, settings: Settings) -> str:
    """The store to mirror to: that of the environment, else that of the settings, else the home's own."""
    if home.simulated:  # simulated sessions must never reach a real server
        return own_uri(home)
    named = os.environ.get("MLFLOW_TRACKING_URI") or settings.tracking_uri
    return named.strip().rstrip("/") if named else own_uri(home)


def workspace_name() -> str | None:
    """The workspace that MLflow's client works in, on a server that has several."""
    return os.environ.get("MLFLOW_WORKSPACE", "").strip() or None


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def is_remote(uri: str) -> bool:
    """Whether MLflow's client would reach it over HTTP."""
    return is_server(uri) or uri == "databricks" or uri.startswith("databricks://")


def is_database(uri: str) -> bool:
    """Whether MLflow's client would connect to a database itself, as for `postgresql+psycopg2://…`."""
    dialect = re.split(r"[+:]", uri)[0]
    return dialect.lower() in ("sqlite", "postgresql", "mysql", "mssql")


def without_secrets(text: str, uri: str = "") -> str:
    """The text without any login, password or token, whether from `uri` or from MLflow's variables."""
    secrets = [os.environ.get(name, "") for name in ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")]
    if login := re.search(r"://(.*)@", uri):
        password = login[1].split(":", 1)[-1]
        secrets += [password, unquote(password)]
        text = text.replace(f"{login[1]}@", "")
    text = _SECRET_PARAMETER.sub(r"\1***", _CREDENTIALS.sub("", text))
    for secret in secrets:
        if len(secret) > 3:  # a shorter one would match ordinary words
            text = text.replace(secret, "***")
    return text
