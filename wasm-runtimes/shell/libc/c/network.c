// Looking up a host or a service climbs. The kernel does the same for a socket.

#include <netdb.h>
#include <rung.h>

#define CLIMBING(declaration) \
    declaration { \
        __rung_climb("a program uses the network"); \
    }

CLIMBING(int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                         struct addrinfo **found))
CLIMBING(int getnameinfo(const struct sockaddr *address, socklen_t size, char *host,
                         socklen_t host_room, char *service, socklen_t service_room, int flags))
CLIMBING(void freeaddrinfo(struct addrinfo *found))
CLIMBING(const char *gai_strerror(int number))
CLIMBING(struct hostent *gethostbyname(const char *name))
CLIMBING(struct hostent *gethostbyaddr(const void *address, socklen_t size, int family))
CLIMBING(struct servent *getservbyname(const char *name, const char *protocol))
CLIMBING(struct servent *getservent(void))
CLIMBING(void setservent(int stay_open))
CLIMBING(void endservent(void))
CLIMBING(int *__h_errno_location(void))
