"""Carries SQLite connections and their cursors from wasm to Linux.

A connection is opened anew, so that it has nothing cached. Databases in memory go as images, and an
open transaction is made again from the rows that it has changed. Describing a connection closes
it, so the host gives wasm a copy of the files for that.
"""

import contextlib
import functools
import gc
import itertools
import os
import sqlite3
import sys
from typing import Any

Description = dict[str, Any]

PRAGMAS = """automatic_index busy_timeout cache_size cell_size_check defer_foreign_keys foreign_keys
ignore_check_constraints journal_mode legacy_alter_table locking_mode recursive_triggers
reverse_unordered_selects secure_delete synchronous trusted_schema wal_autocheckpoint
writable_schema query_only""".split()
# The methods that give SQLite a callback, which only a replay can do again.
REGISTERING = """create_aggregate create_collation create_function create_window_function
set_authorizer set_progress_handler set_trace_callback""".split()
# The members that hold the job's own objects, and so are not in a description.
MEMBERS = {
    sqlite3.Connection: ("row_factory", "text_factory"),
    sqlite3.Cursor: ("row_factory",),
}
VALUES = (type(None), int, float, str, bytes)
# The unread rows that a cursor may have. A query need not end.
MAX_ROWS = 10_000_000
COUNTING = (
    "WITH RECURSIVE n(i) AS (SELECT 0 WHERE :n UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :n)"
)

# In a replay: the real methods, and the calls of them.
_real_methods: dict[str, Any] = {}
_registrations: list[tuple[Any, Any]] = []
# After it: the connections that it had on files, with the paths of those.
_released: list[tuple[Any, list[str]]] = []


def members(item: Any) -> dict[str, Any]:
    kind = sqlite3.Cursor if isinstance(item, sqlite3.Cursor) else sqlite3.Connection
    return {name: getattr(item, name) for name in MEMBERS[kind]}


def _query(db: Any, sql: str) -> list[Any]:
    return sqlite3.Cursor(db).execute(sql).fetchall()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _is_open(db: Any) -> bool:
    with contextlib.suppress(sqlite3.ProgrammingError):
        return db.total_changes is not None
    return False


def _find() -> tuple[list[Any], list[Any]]:
    """Every connection, and every cursor."""
    kinds = tuple(MEMBERS)
    found = [item for item in gc.get_objects() if issubclass(type(item), kinds)]
    cursors = [it for it in found if isinstance(it, sqlite3.Cursor) and it.connection is not None]
    return [it for it in found if isinstance(it, sqlite3.Connection)], cursors


def release_memory() -> None:
    """Has each connection drop the pages that it has cached."""
    for db in _find()[0]:
        with contextlib.suppress(sqlite3.Error):
            _query(db, "PRAGMA shrink_memory")


def _image(db: Any, schema: str) -> bytes:
    [(pages,)] = _query(db, f"PRAGMA {_quoted(schema)}.page_count")
    return bytes(db.serialize(name=schema)) if pages else b""


def describe(hidden: list[str], words: set[str]) -> list[tuple[Any, Description | None]]:
    """In wasm: each connection, and then each cursor. What cannot be made again has `None`."""
    connections, cursors = _find()
    # A transaction's locks go before another connection is looked at.
    connections.sort(key=lambda db: not (_is_open(db) and db.in_transaction))
    indexes = {id(db): index for index, db in enumerate(connections)}
    of_cursors = [_describe_cursor(it, indexes[id(it.connection)]) for it in cursors]
    of_connections: list[Description | None] = []
    for db in connections:
        own = members(db)
        try:
            of_connections.append(_describe(db, hidden, words) if _is_open(db) else {})
        except (sqlite3.Error, MemoryError):
            of_connections.append(None)
        sqlite3.Connection.close(db)
        db.text_factory = own["text_factory"]
    return list(zip(connections + cursors, of_connections + of_cursors, strict=True))


def _describe_cursor(cursor: Any, connection: int) -> Description | None:
    description: Description = {"connection": connection, "rows": [], "is_closed": False}
    description.update({it: getattr(cursor, it) for it in ("arraysize", "lastrowid", "rowcount")})
    description["columns"] = [column[0] for column in cursor.description or ()]
    row_factory, cursor.row_factory = cursor.row_factory, None
    try:
        rows = description["rows"] = sqlite3.Cursor.fetchmany(cursor, MAX_ROWS)
        if len(rows) == MAX_ROWS or any(type(it) not in VALUES for row in rows for it in row):
            return None
    except sqlite3.ProgrammingError:
        description["is_closed"] = True
    except Exception:
        return None
    finally:
        # That drops its statement, which would keep the database's files open.
        sqlite3.Cursor.__init__(cursor, cursor.connection)
        cursor.row_factory = row_factory
    return description


def _describe(db: Any, hidden: list[str], words: set[str]) -> Description:
    known = (type, list, dict, type(functools.lru_cache(len)))
    held = [it for it in gc.get_referents(db) if it is not None and not isinstance(it, known)]
    has_hooks = any(all(it is not own for own in members(db).values()) for it in held)
    db.text_factory = str
    for remove in db.set_authorizer, db.set_trace_callback:
        remove(None)
    db.set_progress_handler(None, 0)
    with contextlib.closing(sqlite3.connect(":memory:")) as new:
        if has_hooks or not _callbacks(db) <= _callbacks(new):
            hidden.append("sqlite3-callbacks")

    schemas = {name: path for _, name, path in _query(db, "PRAGMA database_list")}
    description: Description = {
        "schemas": schemas,
        "options": {"isolation_level": db.isolation_level},
        "autocommit": db.autocommit,
        "pragmas": {name: _query(db, f"PRAGMA {name}") for name in PRAGMAS},
        "like": _query(db, "SELECT 'a' LIKE 'A'"),
        "counters": _query(db, "SELECT total_changes(), last_insert_rowid()")[0],
        "pending": None,
        "unseen": [],
    }
    if db.in_transaction:
        written = [name for name, path in schemas.items() if _may_be_written(db, name, path)]
        description["pending"] = {name: _image(db, name) for name in written}
        description["unseen"] += ["sqlite3-savepoints"] * ("savepoint" in words)
        _query(db, "ROLLBACK")
    description["images"] = {name: _image(db, name) for name in schemas if not schemas[name]}
    if not schemas["main"] and "cache=shared" in words:
        description["unseen"].append("sqlite3-shared-cache")
    hidden += description["unseen"]
    _query(db, "PRAGMA query_only = 0")
    description["options"]["detect_types"] = _detected_types(db)
    description["is_read_only"] = _is_read_only(db)
    return description


def _callbacks(db: Any) -> set[tuple[str, int]]:
    functions = "SELECT name, narg FROM pragma_function_list WHERE NOT builtin"
    return {*_query(db, functions), *_query(db, "SELECT name, 0 FROM pragma_collation_list")}


def _may_be_written(db: Any, schema: str, path: str) -> bool:
    is_journalled = _query(db, f"PRAGMA {_quoted(schema)}.journal_mode") == [("delete",)]
    return not (path and is_journalled) or os.path.exists(f"{path}-journal")


def _detected_types(db: Any) -> int:
    """Finds `detect_types` by trial."""
    sqlite3.converters["RUNG"] = lambda _: True
    try:
        _query(db, "SAVEPOINT rung")
        _query(db, "CREATE TEMP TABLE rung_probe (x rung)")
        _query(db, "INSERT INTO rung_probe VALUES ('')")
        [(declared, named)] = _query(db, "SELECT x, '-' AS \"y [rung]\" FROM rung_probe")
    finally:
        del sqlite3.converters["RUNG"]
    return sqlite3.PARSE_DECLTYPES * (declared is True) + sqlite3.PARSE_COLNAMES * (named is True)


def _is_read_only(db: Any) -> bool:
    try:
        _query(db, "PRAGMA busy_timeout = 0")
        _query(db, "PRAGMA user_version = 1")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_READONLY
    return False


def reduce_row(row: Any) -> tuple[Any, ...]:
    return make_row, (tuple(row.keys()), tuple(row))


def make_row(columns: tuple[str, ...], values: tuple[object, ...]) -> object:
    return sqlite3.Row(_cursor_with(columns), values)


@functools.cache
def _cursor_with(columns: tuple[str, ...]) -> Any:
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        return db.execute("SELECT " + ", ".join(f"0 AS {_quoted(name)}" for name in columns))


def _methods() -> dict[str, Any]:
    # The type is immutable, but not the dictionary behind it.
    [methods] = gc.get_referents(vars(sqlite3.Connection))
    sys._clear_internal_caches()
    return methods  # type: ignore[no-any-return]


def record_callbacks() -> None:
    """Before a replay: notes each connection's callbacks, for `restore` to give again."""

    def recording(real: Any) -> Any:
        def method(db: Any, /, *args: object, **options: object) -> None:
            real(db, *args, **options)
            _registrations.append((db, lambda: real(db, *args, **options)))

        return method

    methods = _methods()
    _real_methods.update({name: methods[name] for name in REGISTERING})
    methods.update({name: recording(real) for name, real in _real_methods.items()})


def release() -> None:
    """After a replay: makes its connections let go of their files."""
    _methods().update(_real_methods)
    connections, cursors = _find()
    for db in filter(_is_open, connections):
        own = members(db)
        db.text_factory = str
        db.set_authorizer(None)
        db.set_trace_callback(None)
        paths = [path for _, _, path in _query(db, "PRAGMA database_list") if path]
        db.text_factory = own["text_factory"]
        _released.append((db, paths))
        if paths:
            for cursor in cursors:
                if cursor.connection is db:
                    _start(cursor, sqlite3.Cursor, db)
            _start(db, sqlite3.Connection, ":memory:")


def _start(item: Any, kind: Any, *args: object, **options: object) -> None:
    """Initialises a connection or a cursor anew, but for the members that hold objects."""
    own = members(item)
    kind.__init__(item, *args, **options)
    for name, value in own.items():
        if value is not None:
            setattr(item, name, value)


def blank(description: Description) -> Any:
    kind = sqlite3.Cursor if "connection" in description else sqlite3.Connection
    return kind.__new__(kind)


def restore(descriptions: list[Any], objects: dict[int, Any], lost: list[str]) -> None:
    """Makes each of `objects` what the description with its index says."""
    connections = [at for at, it in enumerate(descriptions) if it is not None]
    connections = [at for at in connections if "connection" not in descriptions[at]]
    cursors: dict[int, list[tuple[Any, Description]]] = {}
    for index, item in objects.items():
        if index not in connections:
            description = descriptions[index]
            cursors.setdefault(description["connection"], []).append((item, description))
    taken = set(map(id, objects.values()))
    spare = [pair for pair in _released if id(pair[0]) not in taken]
    # Transactions take their locks last.
    for index in reversed(connections):
        description = descriptions[index]
        paths = [path for path in description.get("schemas", {}).values() if path]
        db = objects.get(index)
        if db is None:
            # No variable leads to it, but a library may hold it.
            matches = [pair for pair in spare if description and pair[1] == paths]
            db = spare.pop(spare.index(matches[0]))[0] if matches else blank(description)
        try:
            _restore(db, description, cursors.get(index, []), lost)
        except (sqlite3.Error, ValueError):
            lost.append(f"sqlite3:{paths[0] if paths else 'memory'}")
            with contextlib.suppress(sqlite3.Error):
                db.close()
    for db, _ in spare:
        db.close()
    _released.clear()
    _registrations.clear()


def _restore(db: Any, description: Description, cursors: list[Any], lost: list[str]) -> None:
    registrations = [register for owner, register in _registrations if owner is db]
    if description.get("unseen"):
        if _is_replayed_exactly(db, description):
            for register in registrations:
                register()
            return
        lost += description["unseen"]
    schemas = description.get("schemas", {"main": ""})
    target, options = schemas["main"] or ":memory:", description.get("options", {})
    if description.get("is_read_only") and schemas["main"]:
        escaped = "".join(f"%{byte:02x}" for byte in os.fsencode(target))
        target, options = f"file:{escaped}?mode=ro", {**options, "uri": True}
    # wasm has one thread, and cannot tell whether others were to be let in.
    _start(db, sqlite3.Connection, target, check_same_thread=False, autocommit=True, **options)
    for cursor, _ in cursors:
        _start(cursor, sqlite3.Cursor, db)
    if not description:
        db.close()
        return
    text_factory, db.text_factory = db.text_factory, str
    # An index or a column may need a function, while a hook must not see what follows.
    for register in registrations:
        register()
    db.set_authorizer(None)
    db.set_trace_callback(None)
    _restore_data(db, description)
    _restore_cursors(db, cursors, *description["counters"])
    db.text_factory = text_factory
    if description["autocommit"] is not True:
        db.autocommit = description["autocommit"]
    for register in registrations:
        # A function cannot be replaced while a cursor has rows, and has been given already.
        with contextlib.suppress(sqlite3.OperationalError):
            register()


def _is_replayed_exactly(db: Any, description: Description) -> bool:
    if not any(it is db and not paths for it, paths in _released):
        return False
    images = description["pending"] or description["images"]
    return all(_image(db, name) == image for name, image in images.items())


def _restore_data(db: Any, description: Description) -> None:
    for name, path in description["schemas"].items():
        if name not in ("main", "temp"):
            sqlite3.Cursor(db).execute("ATTACH ? AS ?", (path or ":memory:", name))
    for name, image in description["images"].items():
        if image and name == "main":
            with contextlib.closing(_open_image(image)) as source:
                source.backup(db)
        elif image and name == "temp":
            _make_like(db, name, image)
        elif image:
            db.deserialize(image, name=name)
    late = ("defer_foreign_keys", "query_only")
    pragmas = description["pragmas"]
    _set_pragmas(db, {name: rows for name, rows in pragmas.items() if name not in late})
    if description["like"] == [(0,)]:
        _query(db, "PRAGMA case_sensitive_like = 1")
    if description["pending"] is not None:
        _query(db, "BEGIN")
        for name, image in description["pending"].items():
            _make_like(db, name, image)
    _set_pragmas(db, {name: pragmas[name] for name in late})


def _set_pragmas(db: Any, pragmas: dict[str, list[Any]]) -> None:
    for name, rows in pragmas.items():
        if rows and _query(db, f"PRAGMA {name}") != rows:
            _query(db, f"PRAGMA {name} = {rows[0][0]}")


def _open_image(image: bytes) -> Any:
    db = sqlite3.connect(":memory:")
    # These two bytes of the header say WAL, which an image cannot have.
    if image[18:20] == b"\2\2":
        image = image[:18] + b"\1\1" + image[20:]
    if image:
        db.deserialize(image)
    return db


def _make_like(db: Any, schema: str, image: bytes) -> None:
    """Returns a schema the definitions and rows of `image`, and sets off no trigger or cascade."""
    switches = (sqlite3.SQLITE_DBCONFIG_ENABLE_TRIGGER, sqlite3.SQLITE_DBCONFIG_ENABLE_FKEY)
    before = [db.getconfig(switch) for switch in switches]
    for switch in switches:
        db.setconfig(switch, False)
    with contextlib.closing(_open_image(image)) as source:
        prefix = _quoted(schema)
        definitions = "SELECT type, name, sql FROM {}.sqlite_master WHERE name NOT LIKE 'sqlite_%'"
        wanted = _query(source, definitions.format("main"))
        for kind, name, sql in _query(db, definitions.format(prefix)):
            if (kind, name, sql) not in wanted:
                _query(db, f"DROP {kind} IF EXISTS {prefix}.{_quoted(name)}")

        def create(kinds: tuple[str, ...]) -> None:
            for kind, name, sql in wanted:
                # A virtual table makes others.
                if kind in kinds and (kind, name, sql) not in _query(
                    db, definitions.format(prefix)
                ):
                    head, word, rest = sql.partition(f"{kind.upper()} ")
                    _query(db, f"{head}{word}{prefix}.{rest}")

        create(("table",))
        tables = "SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type IN "
        tables += "('table', 'shadow') AND name NOT LIKE 'sqlite_s%' OR name = 'sqlite_sequence'"
        # Inserts move `sqlite_sequence`, so that comes last.
        for name, has_no_rowid in _query(source, f"{tables} ORDER BY name = 'sqlite_sequence'"):
            _copy_changed_rows(source, db, prefix, name, has_no_rowid)
        create(("index", "view", "trigger"))
        for name in "user_version", "application_id":
            _set_pragmas(db, {f"{prefix}.{name}": _query(source, f"PRAGMA {name}")})
    for switch, was_on in zip(switches, before, strict=True):
        db.setconfig(switch, was_on)


def _copy_changed_rows(source: Any, db: Any, prefix: str, name: str, has_no_rowid: bool) -> None:
    table = f"{prefix}.{_quoted(name)}"
    stored = [it for it in _query(source, f"PRAGMA table_xinfo({_quoted(name)})") if not it[6]]
    keys = [_quoted(it[1]) for it in stored if it[5]] if has_no_rowid else ["_rowid_"]
    columns = keys + [_quoted(it[1]) for it in stored if _quoted(it[1]) not in keys]
    # The plus keeps a column's declared type from a converter.
    select = "SELECT " + ", ".join(f"+{column} AS x" for column in columns)
    order = "ORDER BY " + ", ".join(keys)

    def rows() -> tuple[Any, Any]:
        old = sqlite3.Cursor(db).execute(f"{select} FROM {table} {order}")
        return old, source.execute(f"{select} FROM {_quoted(name)} {order}")

    if all(itertools.starmap(lambda old, new: old == new, itertools.zip_longest(*rows()))):
        return
    old, new = map(dict.fromkeys, rows())
    where = " AND ".join(f"{key} = ?" for key in keys)
    gone = [row[: len(keys)] for row in old if row not in new]
    sqlite3.Cursor(db).executemany(f"DELETE FROM {table} WHERE {where}", gone)
    insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    sqlite3.Cursor(db).executemany(insert, [row for row in new if row not in old])


def _restore_cursors(db: Any, cursors: list[Any], changes: int, last_rowid: int) -> None:
    """A cursor's members cannot be set, so each runs a statement that leaves them as they were."""
    insert = f"INSERT OR REPLACE INTO temp.rung_count (_rowid_) {COUNTING} SELECT :last FROM n"
    if changes and _query(db, "PRAGMA query_only") == [(0,)]:
        _query(db, "SAVEPOINT rung")
        _query(db, "CREATE TEMP TABLE rung_count (x)")
        for cursor, it in cursors:
            if it["rowcount"] >= 0 and not it["columns"]:
                counts = {"n": it["rowcount"], "last": it["lastrowid"] or last_rowid}
                sqlite3.Cursor.execute(cursor, insert, counts)
        counts = {"n": max(changes - db.total_changes, 0), "last": last_rowid}
        sqlite3.Cursor(db).execute(insert, counts)
        _query(db, "ROLLBACK TO rung")
        _query(db, "RELEASE rung")
    unread = [it["rows"] for _, it in cursors]
    if any(unread):
        db.create_function("rung_unread", 3, lambda which, row, column: unread[which][row][column])
    for which, (cursor, it) in enumerate(cursors):
        cursor.arraysize = it["arraysize"]
        if it["is_closed"]:
            sqlite3.Cursor.close(cursor)
        elif it["columns"]:
            value = "rung_unread({}, i, {})" if it["rows"] else "0"
            columns = [
                f"{value.format(which, at)} AS {_quoted(name)}"
                for at, name in enumerate(it["columns"])
            ]
            select = f"{COUNTING} SELECT {', '.join(columns)} FROM n"
            sqlite3.Cursor.execute(cursor, select, {"n": len(it["rows"])})
