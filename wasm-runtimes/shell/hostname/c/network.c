// The network's functions that hostname uses and the C library lacks. Each climbs.

#include <ifaddrs.h>
#include <netdb.h>
#include <rung.h>

int getifaddrs(struct ifaddrs **found) {
    __rung_climb("a program uses the network");
}

void freeifaddrs(struct ifaddrs *found) {
    __rung_climb("a program uses the network");
}

const char *hstrerror(int number) {
    __rung_climb("a program uses the network");
}
