// What the worker offers beyond WASI. The other side is src/host/extensions.rs.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HOST(name) __attribute__((import_module("rung"), import_name(#name))) host_##name

// Copies the request, whose size rung_run was given.
void HOST(read_request)(char *buffer);
// Sends the next piece of the cell runner's report.
void HOST(report)(const char *bytes, size_t size);
// Abandons the instance. Nothing in it runs again, so nothing in it can catch this.
_Noreturn void HOST(climb)(const char *reason, size_t size);
// The processor time that the sandbox has used, in nanoseconds.
uint64_t HOST(cpu_time)(void);
// The permission bits of the file whose attributes were read last.
uint32_t HOST(last_mode)(void);
// Changes the permission bits of that file. Gives a Linux error number, or zero.
int32_t HOST(set_last_mode)(uint32_t mode);
// Sets the permission bits for the files and folders that are made from now on.
void HOST(set_creation_mode)(uint32_t mode);
