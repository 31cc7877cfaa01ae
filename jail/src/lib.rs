//! Namespaces, Landlock and seccomp for rung's child processes.
