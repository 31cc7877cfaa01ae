# SQLite. Each cell is a job of its own: see docs/benchmark.md.

# %% query the best customers
import sqlite3
db = sqlite3.connect(":memory:")
db.executescript("""create table people(id, name); create table orders(person, total);
insert into people values (1,'Ada'),(2,'Ben'),(3,'Cy'); insert into orders values (1,30),(1,45),(2,20);""")
print(db.execute("select name, count(total), coalesce(sum(total), 0) s from people left join orders on id = person group by id order by s desc").fetchall())

# %% keep a running balance with a window
import sqlite3
query = """with moves(day, sum) as (values (1, 100), (2, -30), (4, -90), (7, 250))
select day, sum(sum) over (order by day), day - lag(day) over (order by day) from moves"""
for row in sqlite3.connect("").execute(query):
    print(row)

# %% walk a reporting line recursively
import sqlite3
db = sqlite3.connect(":memory:")
db.execute("create table staff(name, boss)")
db.executemany("insert into staff values (?, ?)", [("Eve", None), ("Raj", "Eve"), ("Li", "Raj"), ("Tom", "Eve")])
print(*db.execute("""with recursive line(name, path) as (select name, name from staff where boss is null
union all select s.name, path || ' > ' || s.name from staff s join line on boss = line.name) select path from line order by 1"""), sep="\n")

# %% upsert stock counts
import sqlite3
db = sqlite3.connect("stock.db")
db.execute("create table stock(sku text primary key, n integer) strict")
for sku, n in [("bolt", 5), ("nut", 9), ("bolt", 7)]:
    print(db.execute("insert into stock values (?, ?) on conflict do update set n = n + excluded.n returning *", (sku, n)).fetchall())
db.commit()

# %% roll back a bad transfer
import sqlite3
db = sqlite3.connect("bank.db")
db.executescript("create table account(id, cash check (cash >= 0)); insert into account values (1, 50), (2, 0)")
try:
    with db:
        db.execute("update account set cash = cash + 80 where id = 2")
        db.execute("update account set cash = cash - 80 where id = 1")
except sqlite3.IntegrityError as error:
    print(error, db.execute("select * from account").fetchall())

# %% see whether an index is used
import sqlite3
db = sqlite3.connect(":memory:")
db.execute("create table hits(user, at)")
db.executemany("insert into hits values (?, ?)", ((n % 50, n) for n in range(5000)))
for step in ["select 1", "create index by_user on hits(user, at)"]:
    db.execute(step)
    print(db.execute("explain query plan select count(*) from hits where user = 7").fetchone()[3])

# %% query JSON in a column
import json, sqlite3
order = json.dumps({"id": 8, "lines": [{"sku": "a", "n": 2}, {"sku": "b", "n": 5}]})
print(sqlite3.connect(":memory:").execute("select value ->> 'sku', value ->> 'n' from json_each(?, '$.lines')", [order]).fetchall())

# %% search notes in full text
import sqlite3
db = sqlite3.connect(":memory:")
db.execute("create virtual table notes using fts5(body, tokenize = porter)")
db.executemany("insert into notes values (?)", [["Running the backups nightly"], ["The runner is idle"], ["Backup ran twice"]])
print(db.execute("select highlight(notes, 0, '[', ']') from notes where notes match 'backup' order by rowid").fetchall())

# %% add a regexp function
import re, sqlite3
db = sqlite3.connect(":memory:")
db.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, text)))
db.row_factory = sqlite3.Row
print([dict(r) for r in db.execute(r"select column1 as code from (values ('AB-12'), ('x'), ('CD-7')) where code regexp '^\w\w-\d+$'")])

# %% migrate a schema and dump it
import sqlite3
db = sqlite3.connect("app.db")
steps = ["create table user(id integer primary key, mail)", "alter table user rename mail to email", "alter table user add active default 1"]
for version, step in enumerate(steps, 1):
    db.executescript(f"{step}; pragma user_version = {version}")
db.execute("insert into user(email) values ('a@b.test')")
print(*db.iterdump(), db.execute("pragma user_version").fetchone(), sep="\n")

# %% audit changes with a trigger
import sqlite3
db = sqlite3.connect(":memory:")
db.executescript("""create table price(item, cents); create table history(item, was, now);
create trigger note after update on price begin insert into history values (old.item, old.cents, new.cents); end;
insert into price values ('tea', 300), ('jam', 420); update price set cents = cents * 11 / 10;""")
print(db.execute("select * from history").fetchall())

# %% back up a database in WAL mode
import sqlite3
live, copy = sqlite3.connect("live.db"), sqlite3.connect("copy.db")
print(live.execute("pragma journal_mode = wal").fetchone())
live.executescript("create table day as select date('2024-02-27', '+' || column1 || ' day') d from (values (1), (2), (3))")
live.backup(copy)
print(copy.execute("select group_concat(d) from day").fetchone(), copy.execute("pragma integrity_check").fetchone())
