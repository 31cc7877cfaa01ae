// The system calls under `node:fs`. Each gives a negative number on failure, which `errorName` names.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rung.h"

static JSValue result_of(JSContext *context, int64_t result) {
    rung_check_interrupt();
    return JS_NewInt64(context, result < 0 ? -errno : result);
}

static int64_t integer(JSContext *context, JSValue value) {
    int64_t number = 0;
    JS_ToInt64(context, &number, value);
    return number;
}

NATIVE(error_name) {
#define NAMED(error) case error: return JS_NewString(context, #error);
    switch (-integer(context, args[0])) {
        NAMED(EACCES) NAMED(EBADF) NAMED(EBUSY) NAMED(EEXIST) NAMED(EINVAL) NAMED(EISDIR)
        NAMED(ENAMETOOLONG) NAMED(ENOENT) NAMED(ENOSPC) NAMED(ENOTDIR) NAMED(ENOTEMPTY) NAMED(EROFS)
    }
    return JS_UNDEFINED;
}

// `how` has a letter for each flag.
static int open_as(const char *path, const char *how) {
    int flags = !strchr(how, 'w') ? O_RDONLY : strchr(how, 'r') ? O_RDWR : O_WRONLY;
    flags |= (strchr(how, 'c') ? O_CREAT : 0) | (strchr(how, 't') ? O_TRUNC : 0);
    flags |= (strchr(how, 'a') ? O_APPEND : 0) | (strchr(how, 'x') ? O_EXCL : 0);
    host_set_creation_mode(0644);
    return open(path, flags, 0644);
}

// [kind, permission bits, size]
static JSValue describe(JSContext *context, int result, const struct stat *status) {
    if (result < 0) {
        return result_of(context, result);
    }
    mode_t mode = status->st_mode;
    const char *rare = S_ISLNK(mode) ? "link" : "other";
    JSValue fields[] = {
        JS_NewString(context, S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : rare),
        JS_NewInt64(context, host_last_mode()),
        JS_NewInt64(context, status->st_size),
    };
    JSValue array = JS_NewArray(context);
    for (size_t i = 0; i < COUNT(fields); i++) {
        JS_SetPropertyUint32(context, array, i, fields[i]);
    }
    return array;
}

static JSValue list(JSContext *context, const char *path) {
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return result_of(context, -1);
    }
    JSValue names = JS_NewArray(context);
    uint32_t count = 0;
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            JS_SetPropertyUint32(context, names, count++, JS_NewString(context, entry->d_name));
        }
    }
    closedir(folder);
    return names;
}

static JSValue real_path(JSContext *context, const char *path) {
    char *real = realpath(path, NULL);
    JSValue result = real ? JS_NewString(context, real) : result_of(context, -1);
    free(real);
    return result;
}

enum { OPEN, STAT, LSTAT, LIST, REALPATH, MKDIR, RMDIR, UNLINK, RENAME, CHMOD };

static JSValue call_with(JSContext *context, int call, const char *path, const char *second) {
    struct stat status;
    // The C library would take it for a folder.
    if (path[0] == '\0') {
        errno = ENOENT;
        return result_of(context, -1);
    }
    switch (call) {
        case OPEN: return result_of(context, open_as(path, second));
        case STAT: return describe(context, stat(path, &status), &status);
        case LSTAT: return describe(context, lstat(path, &status), &status);
        case LIST: return list(context, path);
        case REALPATH: return real_path(context, path);
        case MKDIR: return host_set_creation_mode(0755), result_of(context, mkdir(path, 0755));
        case RMDIR: return result_of(context, rmdir(path));
        case UNLINK: return result_of(context, unlink(path));
        case RENAME: return result_of(context, rename(path, second));
    }
    errno = stat(path, &status) < 0 ? errno : host_set_last_mode(atoi(second));
    return result_of(context, errno ? -1 : 0);
}

static JSValue with_path(JSContext *context, JSValue self, int count, JSValue *args, int call) {
    const char *path = JS_ToCString(context, args[0]), *second = JS_ToCString(context, args[1]);
    JSValue result = call_with(context, call, path, second);
    JS_FreeCString(context, path);
    JS_FreeCString(context, second);
    return result;
}

// read(descriptor, bytes) and write(descriptor, bytes)
static JSValue transfer(JSContext *context, JSValue self, int count, JSValue *args, int writes) {
    int descriptor = integer(context, args[0]);
    size_t size;
    uint8_t *bytes = JS_GetUint8Array(context, &size, args[1]);
    if (bytes == NULL) {
        return JS_EXCEPTION;
    }
    return result_of(context, writes ? write(descriptor, bytes, size) : read(descriptor, bytes, size));
}

NATIVE(close_file) {
    return result_of(context, close(integer(context, args[0])));
}

void rung_add_files(JSContext *context, JSValue host) {
    static const JSCFunctionListEntry functions[] = {
        JS_CFUNC_MAGIC_DEF("open", 2, with_path, OPEN),
        JS_CFUNC_MAGIC_DEF("stat", 2, with_path, STAT),
        JS_CFUNC_MAGIC_DEF("lstat", 2, with_path, LSTAT),
        JS_CFUNC_MAGIC_DEF("list", 2, with_path, LIST),
        JS_CFUNC_MAGIC_DEF("realpath", 2, with_path, REALPATH),
        JS_CFUNC_MAGIC_DEF("mkdir", 2, with_path, MKDIR),
        JS_CFUNC_MAGIC_DEF("rmdir", 2, with_path, RMDIR),
        JS_CFUNC_MAGIC_DEF("unlink", 2, with_path, UNLINK),
        JS_CFUNC_MAGIC_DEF("rename", 2, with_path, RENAME),
        JS_CFUNC_MAGIC_DEF("chmod", 2, with_path, CHMOD),
        JS_CFUNC_MAGIC_DEF("read", 2, transfer, 0),
        JS_CFUNC_MAGIC_DEF("write", 2, transfer, 1),
        JS_CFUNC_DEF("close", 1, close_file),
        JS_CFUNC_DEF("errorName", 1, error_name),
    };
    JS_SetPropertyFunctionList(context, host, functions, COUNT(functions));
}
