//! From the command line to a [`Job`].

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use rung_scheduler::{
    ByteSize, Cell, Data, Error, Grants, Job, Origin, Packages, Policy, RestoreScope, Result,
    Script, Secrets, Template, WasiTier, Work,
};
use serde_json::json;

use crate::args::{Exec, Installs, Keep, Language, Repl, Run};
use crate::deliver::Delivery;
use crate::grants::{grant_script, grants};
use crate::keeper::Named;
use crate::options::{Files, Options};

/// Saved outputs make a notebook far larger than its code.
const MAX_NOTEBOOK: ByteSize = ByteSize::mib(256);

/// A job, and how to show its result.
pub struct Request {
    pub job: Job,
    pub mode: Mode,
    pub delivery: Delivery,
    pub json: bool,
    pub verbose: bool,
    pub named: Option<Named>,
    pub tty: bool,
    /// Whether output that is streamed is cut at the policy's limit.
    pub has_max_output: bool,
}

/// Where the code comes from.
#[derive(PartialEq, Eq)]
pub enum Mode {
    /// The job itself.
    Once,
    Cells(Vec<Cell>),
    Prompt,
}

pub fn from_prompt(Repl { lang, keep, options }: Repl) -> Result<Request> {
    let options = options.settle()?;
    let mut request =
        request(work_in(lang, Script::inline("")), grants(&options)?, options, Some(keep))?;
    (request.mode, request.job.wants_value, request.job.shares_input) = (Mode::Prompt, true, true);
    Ok(request)
}

/// What each of a server's sessions starts from.
pub fn base(options: Options) -> Result<Job> {
    let options = options.settle()?;
    let (grants, review) = (grants(&options)?, &options.review);
    if options.files.out.is_some()
        || review.diff.is_some()
        || grants.mounts().iter().any(|it| it.writable)
    {
        return Err(Error::denied(
            "a server writes nothing to the host, so it takes no --out, --diff or rw mount",
        )
        .hint("use --dir, whose changes stay in the sandbox"));
    }
    request(Work::Python(Script::inline("")), grants, options, None).map(|it| it.job)
}

pub fn from_command(Exec { command, tty, options }: Exec) -> Result<Request> {
    let options = options.settle()?;
    if tty && options.settled.policy.approval.mode == rung_scheduler::Mode::Ask {
        return Err(Error::denied("--tty gives the job the terminal that --approve ask needs")
            .hint("leave one of them out"));
    }
    Ok(Request { tty, ..request(Work::Command(command), grants(&options)?, options, None)? })
}

pub fn from_source(run: Run) -> Result<Request> {
    let Run { script: path, code, lang, cells, args, keep, options } = run;
    let mut options = options.settle()?;
    if let Some(path) = path.as_deref().filter(|path| extension(path) == "ipynb") {
        let mode = Mode::Cells(notebook(path)?);
        let work = Work::Python(Script { args, ..Script::inline("") });
        return Ok(Request { mode, ..request(work, grants(&options)?, options, Some(keep))? });
    }
    let mut grants = grants(&options)?;
    let source = match &path {
        None => code.unwrap_or_default().into_vec(),
        Some(path) if path == Path::new("-") => read_source(Path::new("stdin"), Ok(io::stdin()))?,
        Some(path) => read_source(path, File::open(path))?,
    };
    let language = lang.unwrap_or_else(|| recognise(path.as_deref(), &source));
    let is_wasi = matches!(language, Language::Wasi);
    if !is_wasi {
        Script::check_size(&source)?;
    }
    let origin = match path {
        None => Origin::Inline,
        Some(path) if path == Path::new("-") => Origin::Stdin,
        // A named session outlives each script, which is only a cell of it.
        Some(_) if keep.session.is_some() => Origin::Inline,
        Some(path) if is_wasi => Origin::File(path.file_name().unwrap_or_default().into()),
        Some(path) => Origin::File(grant_script(&path, &source, &options, &mut grants)?),
    };
    if matches!(language, Language::Python) {
        let mut inline = Packages::default();
        inline.add_inline(&source)?;
        options.installs.pip.extend(inline.pip);
    }
    let work = work_in(language, Script { source, origin, args });
    let mode = match keep.session {
        _ if cells => Mode::Cells(Cell::split(&work)),
        Some(_) => {
            let source = &*work.code().1;
            Mode::Cells(vec![Cell::new(source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source))])
        }
        None => Mode::Once,
    };
    Ok(Request { mode, ..request(work, grants, options, Some(keep))? })
}

fn work_in(language: Language, script: Script) -> Work {
    match language {
        Language::Python => Work::Python(script),
        Language::Bash => Work::Bash(script),
        Language::Js => Work::JavaScript(script),
        Language::Ts => Work::TypeScript(script),
        Language::Wasi => Work::Wasi(script),
    }
}

fn notebook(path: &Path) -> Result<Vec<Cell>> {
    let json = read(path, File::open(path), MAX_NOTEBOOK)?;
    let cells = match json.len() as u64 > MAX_NOTEBOOK.0 {
        true => Err(Error::denied(format!("it is over {MAX_NOTEBOOK}")).hint("clear its outputs")),
        false => Cell::of_notebook(&json),
    };
    cells.map_err(|error| Error { message: format!("{}: {error}", path.display()), ..error })
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn recognise(path: Option<&Path>, source: &[u8]) -> Language {
    match &*path.map(extension).unwrap_or_default() {
        _ if source.starts_with(WasiTier::MAGIC) => Language::Wasi,
        "sh" | "bash" => Language::Bash,
        "js" | "mjs" | "cjs" => Language::Js,
        "ts" | "mts" | "cts" => Language::Ts,
        "wasm" | "wat" => Language::Wasi,
        _ => Language::Python,
    }
}

/// A WASI program may be larger than a script, and its first bytes tell which this is.
fn read_source(name: &Path, opened: io::Result<impl Read>) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    let rest = opened.and_then(|mut file| {
        file.by_ref().take(WasiTier::MAGIC.len() as u64).read_to_end(&mut head).map(|_| file)
    });
    let limit = if head == WasiTier::MAGIC { WasiTier::MAX_PROGRAM } else { Script::MAX_SOURCE };
    // A terminal gives its end of file only once.
    let more = if head.len() < WasiTier::MAGIC.len() { 0 } else { u64::MAX };
    read(name, rest.map(|rest| head.chain(rest.take(more))), limit)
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

pub fn packages(Installs { pip, requirements, npm, apt }: Installs) -> Result<Packages> {
    let mut packages = Packages::default();
    let trimmed = |specs: Vec<String>| specs.iter().map(|spec| spec.trim().into()).collect();
    (packages.pip, packages.npm, packages.apt) = (trimmed(pip), trimmed(npm), trimmed(apt));
    requirements.iter().try_for_each(|path| packages.add_requirements(path)).map(|()| packages)
}

fn request(work: Work, grants: Grants, options: Options, keep: Option<Keep>) -> Result<Request> {
    let mut job = Job::new(work);
    let Options { settled, files, installs, review, json, verbose, .. } = options;
    (job.grants, job.tier, job.packages) = (grants, settled.tier, packages(installs)?);
    (job.policy, job.secrets) = (settled.policy, Secrets::from_env());
    job.audit = settled.audit;
    job.native = settled.native.unwrap_or(job.native);
    (job.wants_value, job.wants_outputs) = (json, json);

    let template = options.packages.template.as_deref();
    let named = keep.and_then(|Keep { session, restart }| {
        let (name, label) = (session?, label(&job, &files, template));
        Some(Named {
            name,
            label,
            is_explicit: settled.is_explicit,
            how: if restart { RestoreScope::Files } else { RestoreScope::Whole },
        })
    });
    // Before any cell runs, since its state could not be kept.
    if named.is_some() {
        job.tier.unwrap_or(job.native).check_saving()?;
    }
    if review.dry_run && named.is_some() {
        return Err(Error::denied(
            "after --dry-run, the session's next command would apply it all",
        )
        .hint("use --approve ask, or leave --session out"));
    }
    job.packages.refresh = options.packages.refresh;
    if let Some(name) = template {
        job.template = Some(Template::open(&Data::from_env()?, name)?);
    }
    let delivery = Delivery {
        out: files.out,
        diff: review.diff,
        dry_run: review.dry_run,
        allow_git_settings: review.allow_git_settings,
        spared: settled.spared,
    };
    Ok(Request {
        job,
        mode: Mode::Once,
        delivery,
        json,
        verbose,
        named,
        tty: false,
        has_max_output: settled.has_max_output,
    })
}

/// What sets a session apart from one that was started with no options. Sessions store it, so a
/// setting that is left at its default must add nothing.
fn label(job: &Job, files: &Files, template: Option<&str>) -> String {
    let paths = files.copies.iter().chain(&files.dir).map(Path::new);
    // The same words in another folder grant other files.
    let paths = paths.chain(files.mounts.iter().map(Path::new)).flat_map(std::path::absolute);
    let paths: Vec<_> = paths.map(|path| path.to_string_lossy().into_owned()).collect();
    let mut policy = job.policy.clone();
    policy.take_times(&Policy::default());
    let rest = json!({"tier": job.tier, "paths": paths, "template": template, "hide": files.hide, "show": files.show});
    let own = json!([policy, job.packages, rest]);
    let usual =
        json!([Policy::default(), Packages::default(), {"paths": [], "hide": [], "show": []}]);
    let mut settings = Vec::new();
    for (own, usual) in (0..3).map(|index| (&own[index], &usual[index])) {
        let changed =
            own.as_object().into_iter().flatten().filter(|(key, value)| usual[key] != **value);
        settings.extend(changed.map(|(key, value)| format!("{key}={value}")));
    }
    settings.sort();
    settings.join(" ")
}
