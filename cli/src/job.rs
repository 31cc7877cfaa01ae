//! From the command line to a [`Job`].

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rung_scheduler::{Access, ByteSize, Cell, Error, Grants, Job, Origin, Result, Script, Work};

use crate::args::{Exec, Language, Options, Run};

/// Saved outputs make a notebook far larger than its code.
const MAX_NOTEBOOK: ByteSize = ByteSize::mib(256);

/// A job, and how to show its result.
pub struct Request {
    pub job: Job,
    pub mode: Mode,
    pub out: Option<PathBuf>,
    pub json: bool,
    pub verbose: bool,
}

/// Where the code comes from.
#[derive(PartialEq, Eq)]
pub enum Mode {
    /// The job itself.
    Once,
    Cells(Vec<Cell>),
    Prompt,
}

pub fn from_prompt(options: Options) -> Result<Request> {
    let grants = grants(&options)?;
    let mut request = request(Work::Python(Script::inline("")), grants, options);
    (request.mode, request.job.wants_value, request.job.shares_input) = (Mode::Prompt, true, true);
    Ok(request)
}

pub fn from_command(exec: Exec) -> Result<Request> {
    let grants = grants(&exec.options)?;
    Ok(request(Work::Command(exec.command), grants, exec.options))
}

pub fn from_source(run: Run) -> Result<Request> {
    let Run { script: path, code, lang, cells, args, options } = run;
    if let Some(path) = path.as_deref().filter(|path| extension(path) == "ipynb") {
        return from_notebook(path, args, options);
    }
    let language = lang.map_or_else(|| by_extension(path.as_deref()), Ok)?;
    let mut grants = grants(&options)?;
    let (source, origin) = match path {
        None => (code.unwrap_or_default().into_vec(), Origin::Inline),
        Some(path) if path == Path::new("-") => {
            (read(Path::new("stdin"), Ok(io::stdin()), Script::MAX_SOURCE)?, Origin::Stdin)
        }
        Some(path) => {
            let source = read(&path, File::open(&path), Script::MAX_SOURCE)?;
            let inside = grant_script(&path, &source, &options, &mut grants)?;
            (source, Origin::File(inside))
        }
    };
    let mode = if cells { Mode::Cells(Cell::split(&source)) } else { Mode::Once };
    Script::check_size(&source)?;
    let script = Script { source, origin, args };
    let work = match language {
        Language::Python => Work::Python(script),
        Language::Bash => Work::Bash(script),
    };
    Ok(Request { mode, ..request(work, grants, options) })
}

fn from_notebook(path: &Path, args: Vec<OsString>, options: Options) -> Result<Request> {
    let json = read(path, File::open(path), MAX_NOTEBOOK)?;
    let cells = match json.len() as u64 > MAX_NOTEBOOK.0 {
        true => Err(Error::denied(format!("it is over {MAX_NOTEBOOK}")).hint("clear its outputs")),
        false => Cell::of_notebook(&json),
    };
    let name = |error: Error| Error { message: format!("{}: {error}", path.display()), ..error };
    let mode = Mode::Cells(cells.map_err(name)?);
    let work = Work::Python(Script { args, ..Script::inline("") });
    Ok(Request { mode, ..request(work, grants(&options)?, options) })
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn by_extension(path: Option<&Path>) -> Result<Language> {
    match &*path.map(extension).unwrap_or_default() {
        "sh" | "bash" => Ok(Language::Bash),
        other @ ("js" | "mjs" | "cjs" | "ts" | "wasm") => Err(Error::unsupported(format!(
            "rung cannot run .{other} files"
        ))
        .hint("it runs Python and bash; name the language with --lang if this is one of them")),
        _ => Ok(Language::Python),
    }
}

/// Reads one byte more than `limit`, so that a longer file can be refused.
fn read(name: &Path, opened: io::Result<impl Read>, limit: ByteSize) -> Result<Vec<u8>> {
    let mut source = Vec::new();
    opened.and_then(|file| file.take(limit.0 + 1).read_to_end(&mut source)).map_err(|error| {
        Error::denied(format!("cannot read {}: {error}", name.display()))
            .hint("give the path of a script, or the code itself with -c")
    })?;
    Ok(source)
}

fn grants(options: &Options) -> Result<Grants> {
    let mut grants = Grants::default();
    if let Some(folder) = &options.dir {
        grants.set_dir(folder)?;
    }
    for file in &options.files {
        grants.add_file(file)?;
    }
    for spec in &options.mounts {
        let (host, guest, access) = mount(spec).ok_or_else(|| {
            Error::denied(format!("{spec:?} is not a mount"))
                .hint("write --mount HOST:GUEST, with :rw after it to let the job change HOST")
        })?;
        grants.add_mount(host, guest, access)?;
    }
    Ok(grants)
}

/// Reads from the right, since the host's path may hold colons.
fn mount(spec: &OsStr) -> Option<(&Path, &str, Access)> {
    let spec = spec.as_bytes();
    let (paths, access) = match spec.strip_suffix(b":rw") {
        Some(paths) => (paths, Access::ReadWrite),
        None => (spec.strip_suffix(b":ro").unwrap_or(spec), Access::ReadOnly),
    };
    let colon = paths.iter().rposition(|byte| *byte == b':').filter(|colon| *colon > 0)?;
    let guest = str::from_utf8(&paths[colon + 1..]).ok().filter(|guest| guest.starts_with('/'))?;
    Some((Path::new(OsStr::from_bytes(&paths[..colon])), guest, access))
}

/// Makes sure that the working directory holds the script, and gives its path there.
fn grant_script(
    path: &Path,
    source: &[u8],
    options: &Options,
    grants: &mut Grants,
) -> Result<PathBuf> {
    let real = fs::canonicalize(path).ok();
    let mounts = options.mounts.iter().filter_map(|spec| mount(spec));
    let mounted = mounts.filter(|(_, guest, _)| Path::new(guest) == Path::new("/workspace"));
    let folder = mounted.map(|(host, ..)| host).chain(options.dir.as_deref()).next();
    let folder = folder.and_then(|folder| fs::canonicalize(folder).ok());
    if let Some(inside) =
        real.as_ref().zip(folder).and_then(|(real, folder)| real.strip_prefix(folder).ok())
    {
        return Ok(inside.into());
    }
    let name = path.file_name().unwrap_or_default();
    let is_script =
        |file: &PathBuf| file.file_name() == Some(name) && fs::canonicalize(file).ok() == real;
    if !options.files.iter().any(is_script) {
        grants.add_bytes(name, source)?;
    }
    Ok(name.into())
}

fn request(work: Work, grants: Grants, options: Options) -> Request {
    let mut job = Job::new(work);
    (job.grants, job.pip, job.tier, job.wants_value) =
        (grants, options.pip, options.tier, options.json);
    job.wants_outputs = options.json;
    let policy = &mut job.policy;
    policy.timeout = options.timeout;
    policy.memory = options.memory;
    policy.disk = options.disk;
    policy.max_output = options.max_output;
    policy.pids = options.pids;
    policy.cpus = options.cpus;
    policy.env = options.env.into_iter().collect();
    policy.require_kvm = options.require_kvm;
    Request {
        job,
        mode: Mode::Once,
        out: options.out,
        json: options.json,
        verbose: options.verbose,
    }
}
