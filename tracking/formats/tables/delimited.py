"""CSV and TSV as spreadsheets save them: any encoding and separator, with titles, blank rows and totals."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import islice, product
from pathlib import Path
from typing import Any

from effortgate.tracking.basics.errors import InputError, quoted
from effortgate.tracking.basics.json_lines import MAX_LINE_BYTES, TOO_LONG
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.text_files import encoding_of
from effortgate.tracking.formats.tables.columns import header_score

HEADER_WITHIN = 30
_SUMMARY = re.compile(r"(?:grand |sub)?totals?:?|sum|average|mean", re.I)


class Delimited:
    def __init__(self, path: Path, chosen: Mapping[str, str]) -> None:
        self._path = path
        self._encoding = encoding_of(path)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        best, self._header_line = (0, 0), 0
        with closing(self._lines()) as lines:  # type: ignore[type-var]
            head = [line[:100_000] for line in islice(lines, HEADER_WITHIN)]
        for skipped, separator in product(range(len(head)), ",;	|"):
            with suppress(csv.Error):
                reader = self._split(iter(head[skipped:]), separator)
                cells = [cell.strip() for cell in next(reader, [])]
                number = skipped + reader.line_num  # a header's cell may hold a line break
                score = header_score(cells, chosen), len(cells)
                if score[0] > best[0] or (score[0] and score > best and number == self._header_line):
                    best, self._header_line, self.separator, self.headers = score, number, separator, cells
        if not best[0]:
            raise InputError(
                "is not a known transcript, nor a table with a reward, model, effort or cost column (see --column)",
                path,
            )
        named = [header for header in self.headers if header]
        if twice := next((header for header in named if named.count(header) > 1), None):
            raise InputError(f"has two columns named {quoted(twice)}", path, self._header_line)

    def _lines(self) -> Iterator[str]:
        with self._path.open(encoding=self._encoding, errors="replace", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), ""), 1):
                if len(line) >= MAX_LINE_BYTES:
                    raise InputError(TOO_LONG, self._path, number)
                yield line.lstrip("\ufeff")

    @staticmethod
    def _split(lines: Iterator[str], separator: str) -> Any:
        return csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def _swallows_rows(self, cells: list[str], width: int) -> bool:
        later_lines = [part for cell in cells for part in cell.splitlines()[1:]]
        return bool(later_lines) and all(part.count(self.separator) == width - 1 for part in later_lines)

    def __iter__(self) -> Iterator[tuple[int, dict[str, Any] | Notice]]:
        exhausted = False

        def lines() -> Iterator[str]:
            nonlocal exhausted
            yield from islice(self._lines(), self._header_line, None)
            exhausted = True

        reader = self._split(lines(), self.separator)
        width = max(index for index, header in enumerate(self.headers, 1) if header)
        start = self._header_line + 1
        try:
            for raw in reader:
                line, start = start, self._header_line + reader.line_num + 1
                if exhausted:  # only a row with an open quote reads past its own last line
                    yield line, Notice("a quote is never closed, so the rest of the file cannot be read", line)
                    return
                cells = [cell.strip() for cell in raw]
                filled = [cell for cell in cells if cell]
                if cells == self.headers or all(re.fullmatch(r"[-=:+]{3,}", cell) for cell in filled):
                    continue
                if cells[0].startswith("#") and (len(filled) == 1 or len(cells) < width):
                    continue
                if _SUMMARY.fullmatch(filled[0]) and all(re.search(r"\d", cell) for cell in filled[1:]):
                    yield line, Notice(f"the {quoted(filled[0])} row is not a session", line, refused=False)
                elif len(cells) < width or any(cells[width:]):
                    found = "one cell" if len(cells) == 1 else f"{len(cells)} cells"
                    yield line, Notice(f"the row has {found} and the header has {width}", line)
                elif start > line + 1 and width > 2 and self._swallows_rows(cells, width):
                    yield line, Notice(f"a stray quote joins this row and those up to line {start - 1}", line)
                else:
                    yield line, {header: cell for header, cell in zip(self.headers, cells, strict=False) if header}
        except csv.Error as error:
            raise InputError(f"is not valid CSV: {error}", self._path, start) from None
