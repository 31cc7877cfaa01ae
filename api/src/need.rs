//! What work can need that a tier may lack.

/// Why work cannot start or stay on a tier. Each tier says which needs it supports.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Need {
    /// A real Linux kernel, as an interpreter's `fork`, a port or a process in the background needs. A
    /// tier that supports this is a Linux tier.
    Linux,
    /// A way to run other programs: for a command, a shell script or `subprocess`.
    Process,
    /// The program that has this name on the default `PATH`, if Linux has one.
    Program(String),
    /// A network or Unix socket.
    Socket,
    /// A second thread.
    Thread,
    /// A terminal.
    Terminal,
    /// A module of the standard library that only Linux's interpreter has, such as `ctypes`.
    NativeModule,
    /// A package with native code, by the name that it is imported under.
    Package(String),
    /// An installer, for declared packages or a template.
    Installer,
    /// More memory than the tier can address.
    Memory,
    /// Files that only a Linux tier has: the image's, or what a command wrote outside the workspace.
    Files,
    /// Anything else that only Linux does.
    Other,
}
