//! What work can need that a tier may lack.

/// Why work cannot start or stay on a tier. Each tier says which needs it supports.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Need {
    /// Another process: a command, a shell script, `subprocess` or `fork`.
    Process,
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
