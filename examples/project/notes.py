"""A small project, whose tests delete its own data."""

from pathlib import Path

NOTES = Path("notes.txt")


def add(note: str) -> None:
    with NOTES.open("a") as file:
        print(note, file=file)


def read() -> list[str]:
    return NOTES.read_text().splitlines() if NOTES.exists() else []


def clear() -> None:
    NOTES.unlink(missing_ok=True)
