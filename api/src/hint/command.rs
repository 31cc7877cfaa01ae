//! Hints about options and subcommands that only the `rung` command has.

use std::fmt;

/// Advice that can be followed only at the command line, so every front end passes on the same words.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum CommandHint {
    /// Read the list of subcommands.
    ListCommands,
    /// Read the list of options.
    ListOptions,
    /// Read the list of a policy file's keys.
    ListPolicyKeys,
    /// List what is stored of this kind: `session` or `template`.
    ListStored(&'static str),
    /// Name a policy file that can be read.
    NamePolicyFile,
    /// Name a requirements file that can be read.
    NameRequirementsFile,
    /// Keep an included requirements file near, or name it directly.
    NameNestedRequirements,
    /// Name an audit log that can be written.
    NameAuditFile,
    /// Name a module to preload.
    NamePreloadModule,
    /// Run a language that has no cells as one script.
    RunWithoutCells,
    /// Ask for a figure that had nowhere to go.
    CollectFigure,
    /// Grant a folder as a folder.
    UseDir,
    /// Grant a file as a file.
    UseFile,
    /// Mount a folder that cannot be written without write access.
    MountReadOnly,
    /// Avoid or grant a path that is hidden.
    ShowHiddenPath,
    /// Add this `INSTALLER:NAME` to the list of the only packages that are served.
    AllowPackage(String),
    /// Take this pattern off the list of denied packages.
    UndenyPackage(String),
    /// Lower or remove the minimum age of a release.
    LowerReleaseAge,
    /// Use a server that gives dates, or no minimum age of a release.
    UseDatedServer,
    /// Grant the folder that a requirements file's paths start from.
    GrantProject,
    /// Put a secret's variable in a URL, in place of its value.
    UseSecretInUrl,
    /// Undo a record whose files have changed since.
    ForceUndo,
    /// Undo first the later records that changed the same files.
    UndoLaterRecords,
    /// Learn which changes can be undone.
    NothingRecorded,
    /// List the records that can be undone.
    ListUndoRecords,
    /// Undo changes that a rollback cannot reach.
    UndoApplied,
    /// Undo changes that were applied despite the error.
    ChangesWereApplied,
    /// Start an interrupted set-up again.
    RunSetup,
    /// Build the shell for wasm, for want of which the work could not stay there.
    BuildShell,
    /// Let the host make user namespaces, or use the VM.
    AllowUserNamespaces,
    /// Use a kernel with seccomp, or the VM.
    EnableSeccomp,
    /// Give rung access to FUSE, or use another Linux tier.
    EnableFuse,
    /// Start a cluster worker.
    StartWorker,
    /// Start a cluster worker that has a VM.
    StartLinuxWorker,
    /// Send a key, or make one first.
    SendKey,
    /// List the server's keys.
    ListKeys,
    /// Change the key with this name, which exists already.
    ChangeKey(String),
    /// Have an MCP client start the server.
    StartFromMcpClient,
}

impl fmt::Display for CommandHint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ListCommands => f.write_str("`rung --help` lists the commands"),
            Self::ListOptions => f.write_str("`rung run --help` lists the options"),
            Self::ListPolicyKeys => {
                f.write_str("the keys are the options of `rung run --help`, with no sections")
            }
            Self::ListStored(kind) => write!(f, "`rung {kind} list` shows those that there are"),
            Self::NamePolicyFile => f.write_str("give --policy a TOML file"),
            Self::NameRequirementsFile => f.write_str("give -r a requirements file"),
            Self::NameNestedRequirements => f.write_str(
                "it must be a .txt or .in file under this folder; or give it its own -r",
            ),
            Self::NameAuditFile => {
                f.write_str("give --audit a file in a folder that you can write to")
            }
            Self::NamePreloadModule => {
                f.write_str("give --preload what follows `import`, such as matplotlib.pyplot")
            }
            Self::RunWithoutCells => f.write_str("leave --cells and --session out"),
            Self::CollectFigure => f.write_str(
                "a figure was not drawn; --json gives it as PNG, and so does savefig with --out",
            ),
            Self::UseDir => f.write_str("use --dir to show a folder as the working directory"),
            Self::UseFile => f.write_str("use --file to give the job a single file"),
            Self::MountReadOnly => {
                f.write_str("mount it read-only, and collect the results with --out")
            }
            Self::ShowHiddenPath => {
                f.write_str("have the job use another name, or grant the path with --show")
            }
            Self::AllowPackage(package) => {
                write!(f, "add --allow-package {package}; dependencies must be listed too")
            }
            Self::UndenyPackage(pattern) => {
                write!(f, "use another package, or leave --deny-package {pattern} out")
            }
            Self::LowerReleaseAge => {
                f.write_str("use an older release, or lower --min-release-age")
            }
            Self::UseDatedServer => {
                f.write_str("use a server that gives dates, or leave --min-release-age out")
            }
            Self::GrantProject => f.write_str(
                "paths start from the job's working directory, so grant the project with --dir",
            ),
            Self::UseSecretInUrl => {
                f.write_str("write ${NAME} in its place, and give the job --secret NAME@HOST")
            }
            Self::ForceUndo => f.write_str("add --force, which keeps a copy of what it replaces"),
            Self::UndoLaterRecords => f.write_str(
                "undo later records first, or add --force, which keeps a copy of what it \
                 replaces",
            ),
            Self::NothingRecorded => f.write_str(
                "only changes to rw mounts and --out are recorded, and old records expire",
            ),
            Self::ListUndoRecords => f.write_str("see the records with `rung undo --list`"),
            Self::UndoApplied => f.write_str("use `rung undo` to take back what was applied"),
            Self::ChangesWereApplied => {
                f.write_str("the changes were applied; `rung undo` takes them back")
            }
            Self::RunSetup => f.write_str("run `rung setup` to start it again"),
            Self::BuildShell => {
                f.write_str("wasm lacks the shell, so this job needs Linux; `rung setup` builds it")
            }
            Self::AllowUserNamespaces => f.write_str(
                "allow user namespaces (`user.max_user_namespaces`, AppArmor) and, in a \
                 container, an unmasked /proc; or use --native vm",
            ),
            Self::EnableSeccomp => f.write_str("use a kernel with seccomp filters, or --native vm"),
            Self::EnableFuse => f.write_str(
                "the workspace needs /dev/fuse, which most hosts give the mode 0666; or use \
                 --native gvisor or vm",
            ),
            Self::StartWorker => f.write_str("start `rung worker`"),
            Self::StartLinuxWorker => f.write_str("start `rung worker` on a host with KVM"),
            Self::SendKey => {
                f.write_str("send `Authorization: Bearer KEY`; `rung key new NAME` makes one")
            }
            Self::ListKeys => f.write_str("see `rung key list`"),
            Self::ChangeKey(name) => write!(
                f,
                "`rung key rotate {name}` gives it a new secret, and `rung key update {name}` \
                 new limits"
            ),
            Self::StartFromMcpClient => f.write_str("`rung mcp` is for an MCP client to start"),
        }
    }
}
