"""Small wheels, and an index on loopback that serves them."""

import hashlib
import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from test_mcp import site

SEEKER = "try:\n    import helper\nexcept ImportError:\n    helper = None\n"
LAZY = "def load():\n    import plugin\n    return plugin.NAME\n"
# A finder that a `.pth` file installs, as an editable install's does.
FINDER = """import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "mapped":
            return importlib.machinery.PathFinder.find_spec(name, ["/tmp/mapped"])
sys.meta_path.append(Finder)
"""
# Each release's files.
RELEASES: dict[tuple[str, str], dict[str, str]] = {
    ("versioned", "1"): {"versioned/__init__.py": "VERSION = 1\n"},
    ("versioned", "2"): {"versioned/__init__.py": "VERSION = 2\n"},
    ("seeker", "1"): {"seeker.py": SEEKER + LAZY},
    ("helper", "1"): {"helper.py": ""},
    ("plugin", "1"): {"plugin.py": "NAME = 'plugin'\n"},
    ("linked", "1"): {"linked.pth": "/tmp/linked\n"},
    ("mapped", "1"): {"mapped.pth": "import _mapped_finder\n", "_mapped_finder.py": FINDER},
    # It replaces a pure package of the default environment.
    ("tabulate", "99"): {"tabulate/__init__.py": "__version__ = '99'\n"},
}


def wheel(name: str, version: str, files: dict[str, str]) -> bytes:
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for path, text in files.items():
            writer.writestr(zipfile.ZipInfo(path), text)
    return archive.getvalue()


@contextmanager
def index() -> Iterator[str]:
    """Serves `RELEASES`, and yields the value for `RUNG_PIP_INDEX`."""
    pages: dict[str, bytes] = {}
    for (name, version), files in RELEASES.items():
        file_name = f"{name}-{version}-py3-none-any.whl"
        content = pages[f"/files/{file_name}"] = wheel(name, version, files)
        digest = hashlib.sha256(content).hexdigest()
        link = f'<a href="/files/{file_name}#sha256={digest}">{file_name}</a>\n'
        pages[f"/simple/{name}/"] = pages.get(f"/simple/{name}/", b"") + link.encode()
    with site(pages) as (address, _):
        yield f"http://{address}/simple"
