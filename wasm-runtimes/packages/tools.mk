# Puts the unpacked toolchain's programs in `bin`. Each Makefile under this folder includes it.

.PHONY: tools
tools:
	mkdir bin
	cd debian/usr/lib/llvm-19/lib/clang/19/lib && \
	    install -D wasi/libclang_rt.builtins-wasm32.a wasm32-unknown-wasip1/libclang_rt.builtins.a
	chmod +x recipe/tool.sh
	for tool in clang wasm-ld-19 python3.13; do ln -s ../recipe/tool.sh bin/$$tool; done
