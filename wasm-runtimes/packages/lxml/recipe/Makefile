# Compiles lxml with Debian's libxml2 and libxslt, which the image's lxml runs on too.

include shared/package.mk
NAME := lxml
HEADERS := debian/usr/include
LXML := source/src/lxml

unpack:
	$(call unpack_sdist,lxml,source,src)
	$(call unpack_debian,libxml2)
	$(call unpack_debian,libxslt)
	cp $(HEADERS)/libxml2/libxml/xmlversion.h libxml2/include/libxml
	cp $(HEADERS)/x86_64-linux-gnu/libxslt/xsltconfig.h libxslt/libxslt
	cp $(HEADERS)/libexslt/exsltconfig.h libxslt/libexslt
	mkdir compression
	cp -r $(addprefix $(HEADERS)/,lzma lzma.h zconf.h zlib.h) compression
	python3.13 recipe/mend.py

XML := $(patsubst %,libxml2/%.c,HTMLparser HTMLtree SAX SAX2 buf c14n catalog chvalid debugXML dict encoding \
    entities error globals hash list parser parserInternals pattern relaxng schematron threads tree uri \
    valid xinclude xmlIO xmlmemory xmlreader xmlregexp xmlsave xmlschemas xmlschemastypes xmlstring \
    xmlunicode xpath xpointer xzlib)
XSLT := $(filter-out %/crypto.c,$(wildcard libxslt/libxslt/*.c libxslt/libexslt/*.c))
NATIVE := _elementpath builder etree html/diff objectify sax

# The source comes with the C that Cython wrote for the wheel, and for Debian's package.
SOURCES := $(NATIVE:%=$(LXML)/%.c) $(XML) $(XSLT) $(wildcard c/*.c)
CFLAGS += -fwrapv -Ilibxml2/include -Ilibxslt -Icompression
$(LXML)/%.o: CFLAGS += -DCYTHON_CLINE_IN_TRACEBACK=0 -I$(LXML) -I$(LXML)/includes \
    -Wno-deprecated-declarations -Wno-incompatible-pointer-types-discards-qualifiers
libxml2/%.o libxslt/%.o: CFLAGS += $(CHECKED_CASTS)

OPTIMISE := -O1
HOT := $(patsubst %,libxml2/%.c.o,HTMLparser SAX2 buf dict encoding parser parserInternals xmlstring)
$(HOT): OPTIMISE := -O2

MODULES := $(subst /,.,$(NATIVE:%=lxml.%))
LICENSES := libxml2/debian/copyright libxslt/debian/copyright
include shared/install.mk
