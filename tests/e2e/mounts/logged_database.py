"""Opens `d.db` with a write-ahead log, as the host and the job both do."""

import sqlite3


def connect() -> sqlite3.Connection:
    connection = sqlite3.connect("d.db", isolation_level=None)
    connection.execute("pragma journal_mode = wal")
    return connection


def attempt(connection: sqlite3.Connection, statement: str = "select * from t") -> None:
    try:
        print("rows", [n for (n,) in connection.execute(statement)])
    except sqlite3.Error as error:
        print(error)
