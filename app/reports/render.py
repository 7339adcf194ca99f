# TEMP
from typing import Any

from effortgate.reports import html, markdown


def to_html(page: Any, pages: Any = None) -> str:
    return html.to_html(getattr(page, "page", page))


def to_markdown(page: Any) -> str:
    return markdown.to_markdown(page.page)
