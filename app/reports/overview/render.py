# TEMP
from typing import Any

from effortgate.reports import html


def to_html(overview: Any, pages: Any = None, framed: bool = False) -> str:
    return html.to_html(overview._replace(framed=framed))
