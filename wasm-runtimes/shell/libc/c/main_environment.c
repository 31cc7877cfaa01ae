// Linked for a program whose `main` has three parameters.

int main_with_environment(int argc, char **argv, char **envp) __asm__("main");

extern char **__environ;
extern int __rung_argc;
extern char **__rung_argv;

int __main_void(void) {
    return main_with_environment(__rung_argc, __rung_argv, __environ);
}
