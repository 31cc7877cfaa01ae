// What the worker offers beyond WASI. The other side is src/host/extensions.rs.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HOST(name) __attribute__((import_module("rung"), import_name(#name))) host_##name

// Copies the request, whose size rung_run was given.
void HOST(read_request)(char *buffer);
// Sends the next piece of the cell runner's report.
void HOST(report)(const char *bytes, size_t size);
// Calls one of the host's tools, and gives the size of the answer, which `read_request` then copies.
// Gives -1 if an interrupt came first.
int32_t HOST(call)(const char *bytes, size_t size);
// Abandons the instance. Nothing in it runs again, so nothing in it can catch this.
_Noreturn void HOST(climb)(const char *reason, size_t size);
// Reads a clock, in nanoseconds, and records the reading.
enum { HOST_WALL, HOST_MONOTONIC, HOST_PROCESSOR };
int64_t HOST(read_clock)(uint32_t clock);
// Fills a buffer with random bytes, and records them.
void HOST(read_entropy)(void *buffer, size_t size);
// Records that `time.sleep` has slept to its end.
void HOST(note_sleep)(void);
// Waits, and gives the nanoseconds that were left if an interrupt came first.
int64_t HOST(wait)(int64_t nanoseconds);
// The permission bits of the file whose attributes were read last.
uint32_t HOST(last_mode)(void);
// Changes the permission bits of that file. Gives a WASI error number, or zero.
int32_t HOST(set_last_mode)(uint32_t mode);
// Sets the permission bits for the files and folders that are made from now on.
void HOST(set_creation_mode)(uint32_t mode);

// Shared among the C files.

// Whether the snapshot has been taken. Until then nothing climbs.
extern int rung_is_serving;
// Waits, and gives -1 if a signal's handler raised meanwhile.
int rung_wait(int64_t nanoseconds);
// Gives -1 if it raised.
int rung_prepare_snapshot(void);
// Tells the host how to interrupt.
void rung_prepare_interrupts(void);
// Drops an interrupt that came too late for the request that it was meant for.
void rung_forget_interrupt(void);
