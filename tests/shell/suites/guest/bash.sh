#!/bin/bash
# bash.sh PACKAGE TEST: runs one of bash's own tests on the image's bash, as `make tests` would.
test=$2

export THIS_SH=/usr/bin/bash BUILD_DIR=.. TMPDIR=/tmp BASH_TSTOUT=/tmp/output
# This folder stands in for the programs that `make tests` would compile.
PATH=$PWD/guest:$PATH
cd tests || exit
# A test prints how its output differs from the expected. Its status covers only its last part.
sh "./$test" > /tmp/differences
cat /tmp/differences
! grep -qaE '^([<>] |Binary files)' /tmp/differences
