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
// One of that file's times, in nanoseconds since 1970.
enum { HOST_ACCESSED, HOST_MODIFIED };
int64_t HOST(last_time)(uint32_t which);
// Changes both times of that file. Gives a WASI error number, or zero.
int32_t HOST(set_last_times)(int64_t accessed, int64_t modified);
// Makes a folder the start of relative paths. Gives a WASI error number, or zero.
int32_t HOST(change_directory)(const char *path, size_t size);
// Gives another descriptor for an open folder, or a WASI error number, negated.
int32_t HOST(duplicate_folder)(int32_t fd);
// Sets the permission bits for the files and folders that are made from now on.
void HOST(set_creation_mode)(uint32_t mode);

// Shared among the C files.

// Whether the snapshot has been taken. Until then nothing climbs.
extern int rung_is_serving;
// Waits, and gives -1 if a signal's handler raised meanwhile.
int rung_wait(int64_t nanoseconds);
// Each gives -1 if it raised. The first must come before the second.
int rung_import_collector(void);
int rung_prepare_snapshot(void);
// Tells the host how to interrupt.
void rung_prepare_interrupts(void);
// Drops an interrupt that came too late for the request that it was meant for.
void rung_forget_interrupt(void);
// Has the host told of the working directory again, before the next relative path.
void rung_forget_directory(void);

// Functions of `_rung`, which _rung.pyi describes.
struct _object;
struct _object *rung_climb_for_memory(struct _object *module, struct _object *is_allowed);
struct _object *rung_make_builtin(struct _object *module, struct _object *args);
struct _object *rung_rename_digest(struct _object *module, struct _object *args);
struct _object *rung_set_field(struct _object *module, struct _object *args);
