//! What a job sees in every tier.

/// The job's working directory.
pub const WORKSPACE: &str = "/workspace";
/// The name of the job's user and group.
pub const USER: &str = "user";
/// The job's user and group id.
pub const USER_ID: u32 = 1000;
/// The job's home directory.
pub const HOME: &str = "/home/user";
/// The machine's name.
pub const HOSTNAME: &str = "rung";
/// The port on a VM's loopback interface that leads to the host's gateway.
pub const GATEWAY_PORT: u16 = 3141;
/// Where the gateway serves the Python simple index.
pub const PYTHON_INDEX_PATH: &str = "/pypi/simple/";
/// The variables that every job starts with.
pub const ENVIRONMENT: [(&str, &str); 6] = [
    ("HOME", HOME),
    ("LANG", "C.UTF-8"),
    ("LOGNAME", USER),
    ("PATH", "/home/user/.local/bin:/usr/local/bin:/usr/bin:/bin"),
    ("PWD", WORKSPACE),
    ("USER", USER),
];
/// The folder of a layer that, if it is there, is the root in place of all below it.
pub const NEW_ROOT: &str = "/.rung-root";

/// Whether Python or the C library reads this variable as it starts, so that an interpreter which
/// is running already cannot honour it.
pub fn is_read_at_start(name: &str) -> bool {
    (name == "TZ" || ["PYTHON", "LC_", "LANG"].iter().any(|prefix| name.starts_with(prefix)))
        && name != "PYTHONDONTWRITEBYTECODE"
}
