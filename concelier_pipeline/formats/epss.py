"""Reads FIRST's daily CSV file of EPSS scores."""

import csv
import io
import re
from datetime import date

from concelier_pipeline.formats.values.fields import quoted
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.epss import EpssDay, Scores
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.origins import base_name

# This limit is over ten times the size of a real day's file.
MAX_MIB = 128

_START = re.compile(r'\s*"?(#\s*model_version|cve"?\s*[,;\t]\s*"?epss)', re.IGNORECASE)
_MODEL = re.compile(r"model_version:([\w.-]{1,40})")
_DATE = re.compile(r"score_date:([0-9]{4}-[0-9]{2}-[0-9]{2})")
_DATE_IN_NAME = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})")
_COLUMNS = ["cve", "epss", "percentile"]


def recognises(head: bytes) -> bool:
    return _START.match(decode_text(head[:256], "replace")) is not None


def read(name: str, data: bytes) -> EpssDay:
    """Reads one day's scores. Raises ValueError for any fault, since a day is taken whole or not at all."""
    if len(data) > MAX_MIB << 20:
        raise ValueError(f"EPSS file: larger than the limit of {MAX_MIB} MiB")
    text = decode_text(data).lstrip()
    lines = io.StringIO(text, newline=None)
    comment = lines.readline() if text.startswith(("#", '"#')) else ""
    model = _MODEL.search(comment)
    try:
        day = _date(comment, name)
        scores = _scores(lines, first_line=2 if comment else 1)
        _check_ending(text)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"EPSS file: {error}") from None
    return EpssDay(day, model[1] if model else None, scores)


def _date(comment: str, name: str) -> str:
    """Returns the day from the comment line, or from the file's name: files before February 2022 have no comment."""
    if not (found := _DATE.search(comment) or _DATE_IN_NAME.search(base_name(name))):
        raise ValueError("its day is unknown: it has no `score_date`, and is not named as epss_scores-2025-03-17.csv")
    return date.fromisoformat(found[1]).isoformat()


def _scores(lines: io.StringIO, first_line: int) -> Scores:
    heading = lines.readline()
    # A spreadsheet program may have saved the file with semicolons or tabs, and with decimal commas.
    separator = max(",;\t", key=heading.count)
    if [name.strip(' "\n').lower() for name in heading.split(separator)[:3]] != _COLUMNS:
        raise ValueError(f"its columns must be {', '.join(_COLUMNS)}, and not {quoted(heading.strip())}")
    scores: Scores = {}
    for number, row in enumerate(csv.reader(lines, delimiter=separator), first_line + 1):
        if any(row):
            cve, values = _row(row, heading.count(separator) + 1, number)
            if scores.setdefault(cve, values) != values:
                raise ValueError(f"line {number:,} gives {cve} a second score")
    if not scores:
        raise ValueError("it has no scores")
    return scores


def _row(row: list[str], columns: int, number: int) -> tuple[str, tuple[float, float]]:
    try:
        cve, score, percentile = row[0].strip(), float(row[1].replace(",", ".")), float(row[2].replace(",", "."))
        if is_cve(cve) and 0 <= score <= 1 and 0 <= percentile <= 1 and not any(row[columns:]):
            return fold(cve), (score, percentile)
    except (ValueError, IndexError):
        pass
    raise ValueError(
        f"line {number:,} is cut short, or is not a CVE and two numbers from 0 to 1: {quoted(','.join(row))}"
    )


def _check_ending(text: str) -> None:
    """Raises ValueError if the file seems to be cut inside its last number, since such a file still parses.

    A missing final line break is no proof, because an editor may have dropped it. The last number must also have
    fewer than five decimals, and fewer than the number that ends the line before it.
    """
    last_lines = [_decimals(line) for line in text[-200:].splitlines()[-2:]]
    if not text.endswith(("\n", "\r")) and last_lines[-1] < min(last_lines[0], 5):
        raise ValueError("its last line is cut short")


def _decimals(line: str) -> int:
    return len(line) - len(line.rstrip("0123456789"))
