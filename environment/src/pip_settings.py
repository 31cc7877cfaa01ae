"""Where pip downloads from.

The index is that of RUNG_PIP_INDEX, else that of the host's pip, else this pip's default.
"""

import ast
import os
import subprocess

HOST_PIPS = [["python3", "-I", "-m", "pip"], ["pip3"], ["pip"]]
# The settings that say where packages are and how to reach them.
SETTINGS = [
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
    "cert",
    "client-cert",
    "trusted-host",
    "proxy",
    "timeout",
    "default-timeout",
]


def host_settings() -> dict[str, str]:
    """Returns the settings of the host's pip, or of this one, by names such as `global.cert`."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONHOME"}
    environment["PIP_QUIET"] = "0"
    for pip in HOST_PIPS:
        try:
            listing = subprocess.run(
                [*pip, "config", "list"], env=environment, capture_output=True, text=True
            )
        except OSError:
            continue
        if listing.returncode == 0:
            lines = (line.partition("=") for line in listing.stdout.splitlines())
            return {key: ast.literal_eval(value) for key, _, value in lines if value}

    from pip._internal.configuration import Configuration

    configuration = Configuration(isolated=False)
    configuration.load()
    return dict(configuration.items())


def adopt() -> None:
    """Sets the variables that make this pip download as the host's would."""
    settings = host_settings()
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        del os.environ[name]
    # Addresses go in variables, since a command line would show their passwords to other users.
    os.environ["PIP_CONFIG_FILE"] = os.devnull
    for name in SETTINGS:
        for section in ("global", "install", ":env:"):
            if value := settings.get(f"{section}.{name}"):
                os.environ["PIP_" + name.upper().replace("-", "_")] = value
    if index := os.environ.get("RUNG_PIP_INDEX"):
        os.environ["PIP_INDEX_URL"] = index
        os.environ["PIP_NO_INDEX"] = "0"
