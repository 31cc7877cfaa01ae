# Removes apt's indexes, which would be stale in a layer.
rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin
