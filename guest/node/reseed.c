// A node addon that reseeds OpenSSL each time that it is loaded, which node has no function for.
//
// It includes no header, and finds these two in the process.
long getrandom(void *buffer, unsigned long size, unsigned flags);
void RAND_add(const void *buffer, int size, double entropy);

// Reseeds the primary generator, from which those of all threads then reseed before their next use.
void *napi_register_module_v1(void *environment, void *exports) {
    unsigned char seed[32];
    if (getrandom(seed, sizeof seed, 0) != sizeof seed) {
        __builtin_trap();
    }
    RAND_add(seed, sizeof seed, sizeof seed);
    return exports;
}
