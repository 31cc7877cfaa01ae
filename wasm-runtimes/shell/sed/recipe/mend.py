"""Makes sed answer as the image's."""

from edits import apply

# `--version` says that the program has SELinux's library, and that SELinux is off.
apply("sed", {"sed/sed.c": [(r"^#if HAVE_SELINUX_SELINUX_H", "#if 1", 1)]})
