# Runs as a cell in an interpreter that an earlier rung has paused: gives it this rung's packer, and
# has that serve the request. It shares the job's namespace, so it leaves no name or docstring.


def _rung_load_packer() -> None:
    import sys
    from importlib import machinery, util

    from rung_cell import runner

    del globals()["_rung_load_packer"]
    request = runner.State.request
    for key, value in request.records:
        if key == b"module":
            head, _, source = value.partition(b"\n")
            name = head.decode()
            path = f"/usr/lib/rung/{name.replace('.', '/')}.py"
            module = util.module_from_spec(machinery.ModuleSpec(name, None, origin=path))
            package, _, member = name.partition(".")
            sys.modules[name] = vars(sys.modules[package])[member] = module
            exec(compile(source, path, "exec"), vars(module))
    sys.modules["rung_wasm.packing"].serve(request)


_rung_load_packer()
