"""Text, JSON Lines and CSV. Parsing keeps each row's source text, so it can be copied verbatim."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from cutline.images.formats import has_image_suffix
from cutline.store.results import Record
from cutline.text.hedging import hedge_caption
from cutline.utils.escaping import escape_csv_cell, unescape_csv_cell
from cutline.writers.columns import Columns, flatten_fields, format_cell

_BOM = "\ufeff"
_MAX_PREAMBLE_LINES = 10  # titles and blank lines above a CSV header


class Row(NamedTuple):
    fields: Record  # without "image" if this is a header or a blank line
    source: str = ""  # with its line terminator


class FormatError(ValueError):
    """The content is not a table of these columns. The message names the line and the cause."""


class RowFormat:
    """JSON Lines; the base of the other formats."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.newline = columns, "\n"
        self.needs_rewrite = False  # the parsed file lacks a column

    def split_record(self, record: Record) -> list[Record]:
        """The fields of the record's rows, as parse_lines() would return them."""
        return [record]

    def format_header(self) -> str:
        return ""

    def format_row(self, fields: Record) -> str:
        return json.dumps(fields, ensure_ascii=False) + self.newline

    def parse_lines(self, lines: Iterable[str]) -> Iterator[Row]:
        for line_number, line in enumerate(lines, 1):
            self._detect_newline(line)
            text = line.removeprefix(_BOM).rstrip("\r\n")
            try:
                yield Row(self._parse_line(text) if text.strip() else {}, line)
            except ValueError as error:
                raise FormatError(f"its line {line_number} {error}") from None

    def _detect_newline(self, line: str) -> None:
        self.newline = line[len(line.rstrip("\r\n")) :] or self.newline

    def _parse_line(self, text: str) -> Record:
        try:
            fields = json.loads(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"is not valid JSON (column {error.colno})") from None
        main_field = self.columns.main_field
        if (
            isinstance(fields, dict)
            and main_field in fields
            and isinstance(fields.get("image"), str)
        ):
            return fields
        raise ValueError(f'is not an object with "image" and "{main_field}"')


class TextFormat(RowFormat):
    """Tab-separated: the name, then the text. A failure has no line."""

    def split_record(self, record: Record) -> list[Record]:
        columns, rows = self.columns, []
        for item in [] if record["error"] else columns.list_items(record):
            if columns.item_fields:
                values = [item.get(name) for name in columns.text_item_names]
            else:
                values = [hedge_caption(record[columns.main_field], bool(record.get("uncertain")))]
            cells = [
                str(tuple(value.values())) if isinstance(value, dict) else format_cell(value)
                for value in (*values, *(record[name] for name in columns.extra_fields))
            ]
            rows.append({"image": record["image"], columns.main_field: "\t".join(cells)})
        return rows

    def format_row(self, fields: Record) -> str:
        return f"{fields['image']}\t{fields[self.columns.main_field]}{self.newline}"

    def _parse_line(self, text: str) -> Record:
        if len(cells := text.split("\t")) < 2:
            raise ValueError("has no tab after the path")
        for index, cell in enumerate(cells[:2]):
            if match := re.fullmatch(r'"((?:[^"]|"")*)"', cell):  # quoted by a spreadsheet
                cells[index] = match[1].replace('""', '"')
        name, value = cells[0], "\t".join(cells[1:])
        if not has_image_suffix(name) and any(has_image_suffix(c.strip('"')) for c in cells[1:]):
            raise ValueError("does not have the path in its first column")
        has_box = re.search(r"\t\([\d, ]+\)", value)
        if (not has_box and value.strip()) if self.columns.item_fields else has_box:
            raise ValueError("has no box" if self.columns.item_fields else "has a box")
        return {"image": name, self.columns.main_field: value}


class CsvFormat(RowFormat):
    """Adopts the delimiter, column order, decimal mark and newline of the file that it parses.

    A row's fields are keyed by our column names, and by position for the user's own columns.
    """

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns)
        self._keys, self._delimiter, self._has_decimal_comma = columns.flat_names, ",", False

    def split_record(self, record: Record) -> list[Record]:
        rows = (record | flatten_fields(item) for item in self.columns.list_items(record))
        return [{key: self._format_value(row.get(key)) for key in self._keys} for row in rows]

    def format_header(self) -> str:
        return self._format_cells(self._keys)

    def format_row(self, fields: Record) -> str:
        return self._format_cells(escape_csv_cell(fields.get(key, "")) for key in self._keys)

    def parse_lines(self, lines: Iterable[str]) -> Iterator[Row]:
        lines = iter(lines)
        preamble = list(islice(lines, _MAX_PREAMBLE_LINES))
        if not any(line.removeprefix(_BOM).strip() for line in preamble):
            return
        header_index, header_source, column_count = self._parse_header(preamble)
        yield Row({}, "".join(preamble[:header_index]) + header_source)
        consumed_lines: list[str] = []

        def consume_lines() -> Iterator[str]:
            for line in chain(preamble[header_index + 1 :], lines):
                consumed_lines.append(line)
                yield line

        reader = csv.reader(consume_lines(), delimiter=self._delimiter, strict=True)
        try:
            for cells in reader:
                yield Row(self._parse_cells(cells, column_count), "".join(consumed_lines))
                consumed_lines.clear()
        except csv.Error as error:
            line_number = header_index + 2 + reader.line_num - len(consumed_lines)
            raise FormatError(f"its line {line_number} has an unmatched quote") from error

    def _parse_header(self, lines: list[str]) -> tuple[int, str, int]:
        """Returns the header's index, its text with any added columns, and its column count."""
        for index, line in enumerate(lines):
            for delimiter in ",;\t|":
                cells = next(csv.reader([line.removeprefix(_BOM)], delimiter=delimiter))
                names = [cell.strip().casefold() for cell in cells]
                if "image" in names:
                    self._delimiter = delimiter
                    self._detect_newline(line)
                    added_names = self._adopt_columns(names)
                    source = delimiter.join([line.rstrip("\r\n"), *added_names]) + self.newline
                    return index, source if added_names else line, len(names)
        raise FormatError(f"it has no header with {', '.join(self.columns.required_flat_names)}")

    def _adopt_columns(self, names: list[str]) -> list[str]:
        """Returns the names of the columns that the header must gain."""
        if missing_names := [n for n in self.columns.required_flat_names if n not in names]:
            raise FormatError(f"its header lacks the columns {', '.join(missing_names)}")
        added_names = [name for name in self.columns.extra_fields if name not in names]
        keys = [name if names.index(name) == i else f"{name} {i}" for i, name in enumerate(names)]
        self._keys, self.needs_rewrite = keys + added_names, bool(added_names)
        return added_names

    def _parse_cells(self, cells: list[str], column_count: int) -> Record:
        if (surplus := len(cells) - column_count) > 0:
            start = self._keys.index(self.columns.required_flat_names[1])
            if not re.fullmatch(r"[\d.,]+", cells[start + 1]) and any(cells[start + 1 :]):
                end = start + surplus + 1  # a delimiter was typed into the unquoted caption
                cells[start:end] = [self._delimiter.join(cells[start:end])]
        fields = dict(zip(self._keys, map(unescape_csv_cell, cells), strict=False))
        self._has_decimal_comma |= bool(re.fullmatch(r"\d,\d+", fields.get("confidence", "")))
        return fields if fields.get("image", "").strip() else {}

    def _format_value(self, value: object) -> str:
        cell = format_cell(value)
        is_localized = self._has_decimal_comma and isinstance(value, float)
        return cell.replace(".", ",") if is_localized else cell

    def _format_cells(self, values: Iterable[str]) -> str:
        cells, line = list(values), io.StringIO()
        # A spreadsheet that splits at another delimiter could find a formula inside a bare cell.
        is_ambiguous = any(
            mark in cell for cell in cells for mark in {";", ","} - {self._delimiter}
        )
        csv.writer(
            line,
            delimiter=self._delimiter,
            lineterminator=self.newline,
            quoting=csv.QUOTE_ALL if is_ambiguous else csv.QUOTE_MINIMAL,
        ).writerow(cells)
        return line.getvalue()


FORMATS: dict[str, type[RowFormat]] = {"text": TextFormat, "jsonl": RowFormat, "csv": CsvFormat}
