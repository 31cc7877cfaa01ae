// The parts of libxml2 and libxslt that are not built, each of which climbs.

#include <hooks.h>
#include <libexslt/exslt.h>
#include <libxml/nanoftp.h>
#include <libxml/nanohttp.h>
#include <libxslt/extensions.h>
#include <stdlib.h>
#include <zlib.h>

_Noreturn void rung_xml_climb(const char *reason) {
    rung_climb(reason);
    abort();
}

// The kind of need comes first: see src/host/climb.rs.
#define NETWORK rung_xml_climb("socket\x1f" "lxml's access to the network needs a socket")
void *xmlNanoFTPOpen(const char *url) { NETWORK; }
int xmlNanoFTPRead(void *context, void *buffer, int size) { NETWORK; }
int xmlNanoFTPClose(void *context) { NETWORK; }
void *xmlNanoHTTPOpen(const char *url, char **type) { NETWORK; }
void *xmlNanoHTTPMethod(const char *url, const char *method, const char *body, char **type,
                        const char *headers, int size) { NETWORK; }
int xmlNanoHTTPRead(void *context, void *buffer, int size) { NETWORK; }
int xmlNanoHTTPReturnCode(void *context) { NETWORK; }
const char *xmlNanoHTTPEncoding(void *context) { NETWORK; }
const char *xmlNanoHTTPMimeType(void *context) { NETWORK; }
const char *xmlNanoHTTPRedir(void *context) { NETWORK; }
void xmlNanoHTTPClose(void *context) { NETWORK; }

// CPython's zlib has no functions for files. libxml2 reads a compressed file without them.
#define GZIP rung_xml_climb("writing compressed XML to a named file needs all of zlib")
gzFile gzopen(const char *path, const char *mode) { GZIP; }
gzFile gzdopen(int descriptor, const char *mode) { GZIP; }
int gzdirect(gzFile file) { GZIP; }
int gzread(gzFile file, void *buffer, unsigned size) { GZIP; }
int gzwrite(gzFile file, const void *bytes, unsigned size) { GZIP; }
int gzclose(gzFile file) { GZIP; }

static void use_cipher(xmlXPathParserContext *context, int arguments) {
    rung_xml_climb("EXSLT's ciphers and digests need libgcrypt");
}

void exsltCryptoRegister(void) {
    static const char *const names[] = {"md4", "md5", "sha1", "rc4_encrypt", "rc4_decrypt"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        xsltRegisterExtModuleFunction(BAD_CAST names[i], EXSLT_CRYPTO_NAMESPACE, use_cipher);
    }
}
