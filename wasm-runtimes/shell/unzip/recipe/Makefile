# Builds unzip, which is also zipinfo.

MODULE := unzip
SOURCES := bzip2 unzip
OBJECTS := $(patsubst %,unzip/%.o,crc32 crypt envargs explode extract fileio globals inflate list match \
    process ttyio ubz2err unix/unix unreduce unshrink unzip zipinfo) \
    $(patsubst %,bzip2/%.o,blocksort bzlib compress crctable decompress huffman randtable)
# The features of Debian's build.
FEATURES := ACORN_FTYPE_NFS DATE_FORMAT=DF_YMD IZ_HAVE_UXUIDGID LARGE_FILE_SUPPORT NOMEMCPY NO_LCHMOD \
    NO_WORKING_ISPRINT UNICODE_SUPPORT UNICODE_WCHAR USE_BZIP2 UTF8_MAYBE_NATIVE WILD_STOP_AT_DIR
CFLAGS := -O2 -Dlinux -Dunix -DUNIX -DBZ_NO_STDIO $(FEATURES:%=-D%) -Iunzip -Ibzip2

include shared/program.mk
