// Linked for a program whose `main` does not have two parameters.

// clang's name for a `main` without parameters.
int __main_void(void);

int __main_argc_argv(int argc, char **argv) {
    return __main_void();
}
