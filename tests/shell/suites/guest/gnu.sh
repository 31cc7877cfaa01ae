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

# The tests look for the programs where they would have been built.
ln -s /usr/bin src
case $package in
    coreutils)
        # `install` is built under another name.
        printf '#!/bin/sh\nexec install "$@"\n' > guest/ginstall
        chmod +x guest/ginstall
        built_programs=$(paste -s -d ' ' guest/coreutils.txt) ;;
    diffutils) built_programs='cmp diff diff3 sdiff' ;;
    findutils)
        mv src find
        ln -s /usr/bin xargs
        built_programs='find xargs' ;;
    grep) built_programs='grep egrep fgrep' ;;
    gzip) built_programs='gzip gunzip zcat zcmp zdiff zegrep zfgrep zforce zgrep znew' ;;
    sed)
        mv src sed
        built_programs=sed ;;
esac

# A test that is named without a folder runs in `tests`.
folder=${test%%/*}
if [ "$folder" = "$test" ]; then
    cd tests || exit
    folder=.
    top_srcdir=..
fi
export built_programs abs_srcdir=$PWD PCRE_WORKS=1

case $test in
    *.pl) exec perl -w "-I$folder" -MCuSkip -MCoreutils "-MCuTmpdir qw($test)" "./$test" 9>&2 ;;
    *) exec sh "./$test" 9>&2 ;;
esac
