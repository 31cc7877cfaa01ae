"""Downloads the wheels of the requirements file argv[1] into the folder argv[2].

Any further arguments are the wheels' file names. Without them, the wheels must suit this Python.
"""

import runpy
import sys

import pip_settings


def main() -> None:
    pip_settings.adopt()
    requirements, folder, *wheels = sys.argv[1:]
    # The wheels are for the image, whose C library may be newer than the host's.
    tags = {tag for wheel in wheels for tag in wheel[:-4].split("-")[-1].split(".")}
    sys.argv[1:] = [
        *("download", f"--requirement={requirements}", f"--dest={folder}", "--require-hashes"),
        *("--no-deps", "--only-binary=:all:", *(f"--platform={tag}" for tag in sorted(tags))),
        *("--no-cache-dir", "--no-input", "--disable-pip-version-check", "--progress-bar=off"),
    ]
    runpy.run_module("pip", run_name="__main__")


if __name__ == "__main__":
    main()
