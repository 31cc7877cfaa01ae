// The engine's errors that V8 would have thrown too, and in words that can be told from the engine's.

#include <stdio.h>

#include "rung.h"

// Each has a name in place of its `%s`.
static const char *const WORDS[][2] = {
    {"%s is not defined", "%s is not defined"},
    {"%s is not initialized", "Cannot access '%s' before initialization"},
    {"cannot read property '%s' of null", "Cannot read properties of null (reading '%s')"},
    {"cannot read property '%s' of undefined", "Cannot read properties of undefined (reading '%s')"},
    {"cannot set property '%s' of null", "Cannot set properties of null (setting '%s')"},
    {"cannot set property '%s' of undefined", "Cannot set properties of undefined (setting '%s')"},
};
// node has more to say about these.
static const char *const SPECIAL[] = {"__dirname", "__filename", "exports", "module", "require", "this"};

const char *rung_as_v8_says(const char *message, char room[MESSAGE_ROOM]) {
    for (size_t i = 0; i < COUNT(WORDS); i++) {
        size_t start = strcspn(WORDS[i][0], "%");
        char name[50];
        if (strlen(message) < start || sscanf(message + start, "%49[0-9A-Za-z_$-]", name) != 1) {
            continue;
        }
        snprintf(room, MESSAGE_ROOM, WORDS[i][0], name);
        if (strcmp(room, message) != 0) {
            continue;
        }
        for (size_t j = 0; j < COUNT(SPECIAL) && start == 0; j++) {
            if (strcmp(name, SPECIAL[j]) == 0) {
                return NULL;
            }
        }
        snprintf(room, MESSAGE_ROOM, WORDS[i][1], name);
        return room;
    }
    return NULL;
}
