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
