"""Downloads the source archives of the requirements file argv[1] into the folder argv[2].

`pip download` would run each one's build backend for its metadata. This has the same command
only find, fetch and check them.
"""

import shutil
import sys
from optparse import Values
from pathlib import Path

import pip_settings
from pip._internal.commands.download import DownloadCommand
from pip._internal.exceptions import DistributionNotFound
from pip._internal.network.download import Downloader
from pip._internal.operations import prepare


class DownloadSources(DownloadCommand):
    def run(self, options: Values, args: list[str]) -> int:
        options.editables = []
        session = self.get_default_session(options)
        finder = self._build_package_finder(options, session)
        # mypy reads whichever pip it is installed beside, and this runs on Debian 13's.
        downloader = Downloader(session, "off", options.resume_retries)  # type: ignore[call-arg, unused-ignore]
        folder = Path(options.download_dir)
        folder.mkdir(parents=True, exist_ok=True)
        for requirement in self.get_requirements(args, options, finder, session):
            found = finder.find_requirement(requirement, upgrade=False)
            if found is None or not requirement.has_hash_options:
                raise DistributionNotFound(f"{requirement} has no source archive with a hash")
            hashes = requirement.hashes(trust_internet=False)
            if found.link.is_file:
                file = prepare.get_file_url(found.link, hashes=hashes)
            else:
                file = prepare.get_http_url(found.link, downloader, hashes=hashes)
            shutil.copyfile(file.path, folder / found.link.filename)
        return 0


def main() -> None:
    pip_settings.adopt()
    requirements, folder = sys.argv[1:]
    arguments = [
        *(f"--requirement={requirements}", f"--dest={folder}", "--no-binary=:all:"),
        *("--no-cache-dir", "--no-input", "--disable-pip-version-check"),
    ]
    sys.exit(DownloadSources("download", "").main(arguments))


if __name__ == "__main__":
    main()
