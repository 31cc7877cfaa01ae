//! What a job sees in every tier.

/// The job's working directory.
pub const WORKSPACE: &str = "/workspace";
/// The name of the job's user and group.
pub const USER: &str = "user";
/// The job's user and group id.
pub const USER_ID: u32 = 1000;
/// The job's home directory.
pub const HOME: &str = "/home/user";
/// Where a VM keeps the home directory's own files, once the working directory is there instead.
pub const FORMER_HOME: &str = "/run/rung/home";
/// The machine's name.
pub const HOSTNAME: &str = "rung";
/// The port on a VM's loopback interface that leads to the host's gateway.
pub const GATEWAY_PORT: u16 = 3141;
/// Where the gateway serves the Python simple index.
pub const PYTHON_INDEX_PATH: &str = "/pypi/simple/";
/// Where the gateway takes calls to the host's tools.
pub const TOOLS_PATH: &str = "/tools";
/// The file of [`Setup::authority`](crate::Setup::authority).
pub const AUTHORITY: &str = "/run/rung/authority.pem";
/// The file of the proxy's authority, with those that the image trusts.
pub const CERTIFICATES: &str = "/run/rung/certificates.pem";
/// The descriptors that a process may hold until it raises its own limit, as on a Debian host.
pub const SOFT_OPEN_FILES: u32 = 1024;
/// The host's proxy, which has the gateway's port.
pub const PROXY: &str = "http://127.0.0.1:3141";
/// The proxy as npm, yarn and pnpm are told of it. The user name marks their tunnels.
pub const NPM_PROXY: &str = "http://npm:npm@127.0.0.1:3141";
/// The names by which a job reaches its own servers.
pub const OWN_NAMES: &str = "localhost,127.0.0.1,::1,0.0.0.0,rung";
/// The variables that every job starts with.
pub const ENVIRONMENT: [(&str, &str); 19] = [
    ("HOME", HOME),
    ("LANG", "C.UTF-8"),
    ("LOGNAME", USER),
    ("PATH", "/home/user/.local/bin:/usr/local/bin:/usr/bin:/bin"),
    ("PWD", WORKSPACE),
    ("USER", USER),
    // No one spelling is read by every client.
    ("HTTP_PROXY", PROXY),
    ("HTTPS_PROXY", PROXY),
    ("NO_PROXY", OWN_NAMES),
    ("http_proxy", PROXY),
    ("https_proxy", PROXY),
    ("no_proxy", OWN_NAMES),
    ("NODE_OPTIONS", "--require=/usr/lib/rung/proxy.cjs"),
    ("NODE_USE_ENV_PROXY", "1"),
    // Installers meet the proxy's authority at their registries' addresses.
    ("REQUESTS_CA_BUNDLE", CERTIFICATES),
    ("SSL_CERT_FILE", CERTIFICATES),
    // Only Debian's npm reads this file unasked, and yarn 2 and later read no other proxy variable.
    ("npm_config_globalconfig", "/etc/npmrc"),
    ("YARN_HTTPS_PROXY", NPM_PROXY),
    // With lxml, openpyxl would write other bytes than it can in wasm.
    ("OPENPYXL_LXML", "False"),
];
/// The command line of a bash context's interpreter, for [`Program::CellOf`](crate::Program::CellOf).
pub const SHELL_RUNNER: [&str; 3] = ["python3", "-I", "/usr/lib/rung/shell.py"];
/// The folder of a layer that, if it is there, is the root in place of all below it.
pub const NEW_ROOT: &str = "/.rung-root";

/// Whether Python or the C library reads this variable as it starts, so that an interpreter which
/// is running already cannot honour it.
pub fn is_read_at_start(name: &str) -> bool {
    (name == "TZ" || ["PYTHON", "LC_", "LANG"].iter().any(|prefix| name.starts_with(prefix)))
        && name != "PYTHONDONTWRITEBYTECODE"
}

/// Whether only a new native Python can honour this variable: it, the loader or a native library
/// reads it as it starts, or it locates a user's packages.
pub fn needs_new_python(name: &str) -> bool {
    const NATIVE: [&str; 7] = ["LD_", "MALLOC_", "GLIBC_", "OMP_", "OPENBLAS_", "MPL", "HOME"];
    is_read_at_start(name) || NATIVE.iter().any(|prefix| name.starts_with(prefix))
}
