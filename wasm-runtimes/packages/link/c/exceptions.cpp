// Climbs in place of a C++ exception that only wasm's 32-bit memory would have caused.
//
// A climb ends the call in the host, so no `catch` sees it.

#include <wide.h>

#include <new>
#include <stdexcept>
#include <typeinfo>

using Destructor = void *(*)(void *);

extern "C" [[noreturn]] void __real___cxa_throw(void *error, std::type_info *type, Destructor destroy);

extern "C" [[noreturn]] void __wrap___cxa_throw(void *error, std::type_info *type, Destructor destroy) {
    if (*type == typeid(std::bad_alloc) || *type == typeid(std::bad_array_new_length) ||
        *type == typeid(std::length_error)) {
        rung_climb("a large allocation needs 64-bit memory");
    }
    __real___cxa_throw(error, type, destroy);
}
