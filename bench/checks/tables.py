"""CSV files, and the error that a checker raises."""

from __future__ import annotations

import csv
from pathlib import Path

Row = dict[str, str]


class Violation(Exception):
    """A placement breaks a rule."""


def read(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[Row]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, fieldnames=list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def paired(requests: list[Row], placements: list[Row]) -> list[tuple[Row, Row]]:
    if [row["name"] for row in requests] != [row["name"] for row in placements]:
        raise Violation("the placements do not list each request once, in order")
    return list(zip(requests, placements, strict=True))
