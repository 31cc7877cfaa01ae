// Looking up a host or a service climbs. The kernel does the same for a socket.

#include <netdb.h>
#include <rung.h>

#define CLIMBS \
    { \
        __rung_climb("a program uses the network"); \
    }

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) CLIMBS
int getnameinfo(const struct sockaddr *address, socklen_t size, char *host, socklen_t host_room, char *service,
                socklen_t service_room, int flags) CLIMBS
void freeaddrinfo(struct addrinfo *found) CLIMBS
const char *gai_strerror(int number) CLIMBS
struct hostent *gethostbyname(const char *name) CLIMBS
struct hostent *gethostbyaddr(const void *address, socklen_t size, int family) CLIMBS
struct servent *getservbyname(const char *name, const char *protocol) CLIMBS
struct servent *getservent(void) CLIMBS
void setservent(int stay_open) CLIMBS
void endservent(void) CLIMBS
int *__h_errno_location(void) CLIMBS
