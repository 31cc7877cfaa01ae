# Compiles matplotlib with Agg and qhull, and adds the image's fonts and settings to its files.

include shared/package.mk
NAME := matplotlib

unpack:
	$(call unpack_sdist,matplotlib,source,src extern LICENSE)
	$(call unpack_debian,qhull)
	python3.13 recipe/mend.py
	python3.13 shared/mend_pybind11.py tools/pybind11/include/pybind11

AGG := source/extern/agg24-svn
QHULL := $(filter-out %/rboxlib_r.c %_rbox_r.c,$(wildcard qhull/src/libqhull_r/*.c))
SOURCES := c/drawing.cpp c/image.cpp c/others.cpp $(QHULL)

# Without wasm's saturating instructions, a float that no `int` holds becomes x86's `INT_MIN`.
CFLAGS += -fwrapv -mno-nontrapping-fptoint
c/%.o: CFLAGS += -Isource -isystem $(AGG) -isystem $(AGG)/include $(PYBIND11) -isystem qhull/src \
    -isystem packages/pillow/include/freetype2 -Wno-c++11-narrowing
qhull/%.o: CFLAGS += -Dqh_NOtrace
c/others.cpp.o qhull/%.o: OPTIMISE := -Os

MODULES := $(addprefix matplotlib.,_c_internal_utils _image _path _qhull _tri backends._backend_agg ft2font)

FONTS := dejavu-core lohit-deva tlwg-loma-otf wqy-microhei
LICENSES := $(AGG)/src/copying qhull/COPYING.txt $(FONTS:%=debian/usr/share/doc/fonts-%/copyright) \
    $(wildcard tools/pybind11-*.dist-info/licenses/LICENSE)

# The list of fonts is a copy of the image's own. Take it again when the image's fonts change:
#     rung exec -- sh -c 'cat ~/.cache/matplotlib/fontlist-*.json'
HOME_FOLDER = $(OUT)/root/home/user
define FINISH_ROOT
mkdir -p $(OUT)/root/usr/share
cp -R debian/usr/share/fonts $(OUT)/root/usr/share
install -D -m 644 recipe/matplotlibrc $(HOME_FOLDER)/.config/matplotlib/matplotlibrc
install -D -m 644 -t $(HOME_FOLDER)/.cache/matplotlib recipe/fontlist-*.json
endef

include shared/install.mk
