# Compiles a package's SOURCES and fills its entry. Its Makefile includes this last, having set:
#
#   NAME         its name in the lock
#   SOURCES      its C and C++ files
#   MODULES      its native modules' full names. NAME=FUNCTION names a creator other than PyInit_LEAF
#   LICENSES     the files with the terms of what it compiles, beyond those in the wheel
#   LINK_OPTIONS anything more for the linker
#   FINISH_ROOT  commands that change $(OUT)/root before it is byte-compiled

OBJECTS := $(SOURCES:=.o)
-include $(wildcard $(SOURCES:=.d))

compile: $(OBJECTS)
install: $(addprefix $(OUT)/,options modules.def root licenses)

$(OUT)/options: $(OBJECTS) recipe/Makefile
	rm -rf $(OUT)/objects
	mkdir $(OUT)/objects
	@cp --parents $(OBJECTS) $(OUT)/objects
	$(file > $@,$(addprefix packages/$(NAME)/objects/,$(OBJECTS)) $(LINK_OPTIONS))

module_name = $(firstword $(subst =, ,$(1)))
module_creator = $(or $(word 2,$(subst =, ,$(1))),PyInit_$(lastword $(subst ., ,$(1))))
$(OUT)/modules.def: recipe/Makefile
	@printf 'MODULE("%s", %s)\n' \
	    $(foreach it,$(MODULES),$(call module_name,$(it)) $(call module_creator,$(it))) > $@

$(OUT)/root: package.toml
	rm -rf $@
	python3.13 shared/copy_wheel.py wheel/$(SITE) $@/$(SITE)
	$(FINISH_ROOT)
	python3.13 -m compileall -q --invalidation-mode unchecked-hash -s $@ -p / $@/$(SITE)
	@# This folder would hide the environment's, which has the bytecode of other packages.
	rm -rf $@/$(SITE)/__pycache__

# The terms in the wheel, and LICENSES, each named after its path in the work folder.
$(OUT)/licenses: recipe/Makefile
	rm -rf $@
	mkdir $@
	find wheel/$(SITE)/*.dist-info -type f \( -ipath '*licen[cs]e*' -o -iname 'copying*' \) \
	    -exec cp --backup=numbered {} $@ \;
	for it in $(LICENSES); do cp $$it $@/$$(echo $$it | tr / -) || exit; done
