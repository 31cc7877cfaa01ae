"""Makes CPython on WASI act as CPython on Linux does, and climb where it cannot."""
