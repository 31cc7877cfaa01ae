"""Stands in for numpy's build backend while pip downloads the source.

pip wants the metadata of what it downloads, and the real backend would compile numpy to give it.
"""

import shutil
from pathlib import Path


def prepare_metadata_for_build_wheel(folder: str, config_settings: object = None) -> str:
    metadata = Path(folder, "numpy.dist-info")
    metadata.mkdir()
    shutil.copy("PKG-INFO", metadata / "METADATA")
    return metadata.name
