"""Makes tar climb for the options that rest on the image's libacl and libselinux."""

from edits import apply
from gnulib import CLIMBS, climb_at

apply(
    "tar",
    {
        "src/tar.c": [
            CLIMBS,
            climb_at("ACLS_OPTION", "--acls"),
            climb_at("SELINUX_CONTEXT_OPTION", "--selinux"),
        ]
    },
)
