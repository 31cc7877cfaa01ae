//! From the command line to a [`Job`].

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rung_scheduler::{Error, Grants, Job, Origin, Result, Script, Work};

use crate::args::{Exec, Language, Options, Run};

/// A job, and how to show its result.
pub struct Request {
    pub job: Job,
    pub out: Option<PathBuf>,
    pub json: bool,
    pub verbose: bool,
}

pub fn from_command(exec: Exec) -> Result<Request> {
    let grants = grants(&exec.options)?;
    Ok(request(Work::Command(exec.command), grants, exec.options))
}

pub fn from_source(run: Run) -> Result<Request> {
    let Run { script: path, code, lang, args, options } = run;
    let language = lang.map_or_else(|| by_extension(path.as_deref()), Ok)?;
    let mut grants = grants(&options)?;
    let (source, origin) = match path {
        None => (code.unwrap_or_default().into_vec(), Origin::Inline),
        Some(path) if path == Path::new("-") => {
            (read(Path::new("stdin"), Ok(io::stdin()))?, Origin::Stdin)
        }
        Some(path) => {
            let source = read(&path, File::open(&path))?;
            let inside = grant_script(&path, &source, &options, &mut grants)?;
            (source, Origin::File(inside))
        }
    };
    let script = Script { source, origin, args };
    let work = match language {
        Language::Python => Work::Python(script),
        Language::Bash => Work::Bash(script),
    };
    Ok(request(work, grants, options))
}

fn by_extension(path: Option<&Path>) -> Result<Language> {
    let extension = path.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
    match extension.to_str().unwrap_or_default() {
        "sh" | "bash" => Ok(Language::Bash),
        other @ ("js" | "mjs" | "cjs" | "ts" | "wasm" | "ipynb") => Err(Error::unsupported(
            format!("rung cannot run .{other} files"),
        )
        .hint("it runs Python and bash; name the language with --lang if this is one of them")),
        _ => Ok(Language::Python),
    }
}

/// Reads one byte more than a source may have, so that the job's own check refuses it.
fn read(name: &Path, opened: io::Result<impl Read>) -> Result<Vec<u8>> {
    let mut source = Vec::new();
    opened.and_then(|file| file.take(Script::MAX_SOURCE.0 + 1).read_to_end(&mut source)).map_err(
        |error| {
            Error::denied(format!("cannot read {}: {error}", name.display()))
                .hint("give the path of a script, or the code itself with -c")
        },
    )?;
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
    Ok(grants)
}

/// Makes sure that the working directory holds the script, and gives its path there.
fn grant_script(
    path: &Path,
    source: &[u8],
    options: &Options,
    grants: &mut Grants,
) -> Result<PathBuf> {
    let real = fs::canonicalize(path).ok();
    let folder = options.dir.as_ref().and_then(|folder| fs::canonicalize(folder).ok());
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
    let policy = &mut job.policy;
    policy.timeout = options.timeout;
    policy.memory = options.memory;
    policy.disk = options.disk;
    policy.max_output = options.max_output;
    policy.pids = options.pids;
    policy.cpus = options.cpus;
    policy.env = options.env.into_iter().collect();
    policy.require_kvm = options.require_kvm;
    Request { job, out: options.out, json: options.json, verbose: options.verbose }
}
