# Puts the line for sources.list before the packages' names. The gateway shares the proxy's port.
. /etc/os-release
set -- "deb ${http_proxy%/}/debian $VERSION_CODENAME main" "$@"
