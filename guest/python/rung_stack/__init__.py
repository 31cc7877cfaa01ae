"""A stack: heavy libraries that are imported before there is a job, and hidden from it.

`loading` imports them while `recording` notes what each module's import read and did. `hiding` then
takes them out of sight. When the job imports one, `conditions` asks whether a real import would
make the same module. If so, it is shown and its `effects` are applied; if not, it is dropped, and
Python imports it as usual. The VM and wasm share all that, and each has its own `tier.Tier`.

No module here imports, at its top, anything that a newly started Python lacks.
"""
