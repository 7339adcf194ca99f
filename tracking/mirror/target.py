"""Which MLflow store a home mirrors to, and how to speak of it without giving away a secret."""

import os
import re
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


def own_uri(home: Home) -> str:
    return f"sqlite:///{home.mlflow_db}"


def tracking_uri(home: Home, settings: Settings) -> str:
    """A demo always stays in its own home, so that simulated sessions never reach a real server."""
    named = None if home.simulated else os.environ.get("MLFLOW_TRACKING_URI") or settings.tracking_uri
    return named.strip().rstrip("/") if named else own_uri(home)


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def without_secrets(text: str, uri: str = "") -> str:
    secrets = [os.environ.get(name, "") for name in ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")]
    if login := re.search(r"://(.*)@", uri):
        password = login[1].split(":", 1)[-1]
        secrets += [password, unquote(password)]
        text = text.replace(f"{login[1]}@", "")
    text = _SECRET_PARAMETER.sub(r"\1***", _CREDENTIALS.sub("", text))
    for secret in secrets:
        if len(secret) > 3:
            text = text.replace(secret, "***")
    return text
