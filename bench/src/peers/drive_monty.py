"""pydantic-monty: a fresh sandbox is a session from a pool of running workers."""

import pydantic_monty
from driving import serve
from pydantic_monty import CollectString, Monty, MontySession


def feed(session: MontySession, code: str) -> str:
    stdout = CollectString()
    session.feed_run(code, print_callback=stdout)
    return str(stdout.output)


def fresh(code: str) -> str:
    with pool.checkout() as session:
        return feed(session, code)


with Monty(min_processes=2, max_processes=3) as pool, pool.checkout() as kept:
    serve(pydantic_monty.__version__, lambda code: feed(kept, code), fresh)
