#!/bin/bash
# gnu.sh PACKAGE TEST: runs one test of a GNU package on the image's programs, as `make check` would.
package=$1
test=$2

read -r VERSION < .tarball-version
export VERSION PACKAGE_VERSION=$VERSION PACKAGE_BUGREPORT=bug-$package@gnu.org
export LC_ALL=C LOCALE_FR=none LOCALE_FR_UTF8=none LOCALE_JA=none
export AWK=awk EGREP='grep -E' PERL=perl SHELL=/bin/sh CC=cc MAKE=make EXEEXT= TMPDIR=/tmp
export host_os=linux-gnu host_triplet=x86_64-pc-linux-gnu CONFIG_HEADER=/dev/null fail=0
export abs_top_builddir=$PWD abs_top_srcdir=$PWD srcdir=. top_srcdir=.
# This folder stands in for the programs that `make check` would compile.
PATH=$PWD/guest:$PATH

case $package in
    coreutils)
        ln -s /usr/bin src
        # `install` is built under another name. The image's `kill` and `uptime` are not these.
        printf '#!/bin/sh\nexec install "$@"\n' > guest/ginstall
        chmod +x guest/ginstall
        built_programs=$(paste -s -d ' ' guest/coreutils.txt)
        modules=tests ;;
    grep)
        ln -s /usr/bin src
        cd tests || exit
        built_programs='grep egrep fgrep'
        export PCRE_WORKS=1 top_srcdir=..
        modules=. ;;
    sed)
        ln -s /usr/bin sed
        built_programs=sed
        modules=testsuite ;;
esac
export built_programs abs_srcdir=$PWD

case $test in
    *.pl) exec perl -w "-I$modules" -MCuSkip -MCoreutils "-MCuTmpdir qw($test)" "./$test" 9>&2 ;;
    *) exec sh "./$test" 9>&2 ;;
esac
