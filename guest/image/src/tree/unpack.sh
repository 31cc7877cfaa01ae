# Copies the files of the root image $1 into the new folder $2/root, and gives them to $3 if that is set.
set -eu
# debugfs exits with 0 whatever happens, and only root can keep the owners.
mkdir tree
debugfs -R 'rdump / tree' "$1" >said 2>&1
if grep -v -e '^debugfs [0-9]' -e 'while changing ownership of' said >&2; then
    exit 1
fi
chmod 755 tree
chmod 1777 tree/tmp tree/var/tmp tree/run/lock
# The files may belong to the host's root.
chmod u-s tree/usr/bin/sudo
# In gVisor they all belong to root, and a job's pip must still be able to replace a package.
find tree/usr/local/lib/python3*/dist-packages -mindepth 1 -type d -exec chmod 777 {} +
[ -z "$3" ] || chown -hR "$3:$3" tree
mv tree "$2/root"
