"""Runs a job's Python source as `python3` would, in any tier, and reports on it.

Every import here costs each job in the VM, so whatever only some jobs need is imported late.
"""
