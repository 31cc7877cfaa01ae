// Lets contourpy's threaded generator compile. It counts the processors as it is made, and so climbs.
#pragma once

#include <cstdlib>
#include <wide.h>

namespace no_threads {

struct thread {
    template <typename... Arguments> explicit thread(Arguments &&...) {}
    void join() {}

    [[noreturn]] static unsigned hardware_concurrency() {
        rung_climb("thread\x1f" "contourpy's threaded generator needs a thread");
        std::abort();
    }
};

struct mutex {
    void lock() {}
    void unlock() {}
};

struct condition_variable {
    template <typename... Arguments> void wait(Arguments &&...) {}
    void notify_all() {}
};

} // namespace no_threads
