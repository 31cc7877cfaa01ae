echo "${BASH_VERSION%%(*}" | cat
