#!/bin/sh
echo "sudo: this sandbox has no root: only rung's vm tier has one, and this is the process or gvisor tier" >&2
exit 1
