//! From the command line to a [`Job`].

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rung_api::{ApprovalMode, Error, Language, Result};
use rung_scheduler::{
    Cell, Grants, Job, JobSettings, Origin, Packages, Policy, RestoreScope, Script, Template, Work,
};
use serde_json::json;

use crate::args::{Exec, Repl, Run, SessionOptions};
use crate::config::CliConfig;
use crate::grants::{grant_script, grants};
use crate::notebook::Notebook;
use crate::options::{Files, Options, Resolved};
use crate::output::OutputOptions;
use crate::session_store::NamedSession;
use crate::source;

/// A job, and how to show its result.
pub struct Request {
    pub job: Job,
    pub mode: Mode,
    /// The notebook that the cells are from.
    pub notebook: Option<Notebook>,
    pub output: OutputOptions,
    pub json: bool,
    pub verbose: bool,
    pub named: Option<NamedSession>,
    pub tty: bool,
    /// Whether output that is streamed is cut at the policy's limit.
    pub has_max_output: bool,
}

/// Where the code comes from.
#[derive(PartialEq, Eq)]
pub enum Mode {
    /// The job's own script or command.
    Once,
    Cells(Vec<Cell>),
    Prompt,
}

pub fn from_prompt(Repl { lang, session, options }: Repl, config: &CliConfig) -> Result<Request> {
    let options = options.resolve(config)?;
    let work = Work::new(lang, Script::inline(""));
    let mut request = request(work, grants(&options)?, options, Some(session), config)?;
    request.mode = Mode::Prompt;
    request.job.wants_value = true;
    request.job.shares_input = true;
    Ok(request)
}

/// Returns the settings that each of a server's sessions starts from.
pub fn server_defaults(options: Options, config: &CliConfig) -> Result<JobSettings> {
    let mut options = options.resolve(config)?;
    let grants = grants(&options)?;
    if options.output.out.is_some()
        || options.output.diff.is_some()
        || grants.mounts().iter().any(|mount| mount.writable)
    {
        return Err(Error::denied(
            "a server writes nothing to the host, so it takes no --out, --diff or rw mount",
        )
        .hint("use --dir, whose changes stay in the sandbox"));
    }
    complete_settings(&mut options, grants, config)?;
    Ok(options.settings)
}

pub fn from_command(Exec { command, tty, options }: Exec, config: &CliConfig) -> Result<Request> {
    let options = options.resolve(config)?;
    if tty && options.settings.policy.approval.mode == ApprovalMode::Ask {
        return Err(Error::denied("--tty gives the job the terminal that --approve ask needs")
            .hint("leave one of them out"));
    }
    let request = request(Work::Command(command), grants(&options)?, options, None, config)?;
    Ok(Request { tty, ..request })
}

pub fn from_source(run: Run, config: &CliConfig) -> Result<Request> {
    let Run { script: path, code, lang, cells, args, session, options } = run;
    let mut options = options.resolve(config)?;
    if let Some(path) = path.as_deref().filter(|path| source::is_notebook(path)) {
        return from_notebook(path, args, options, session, config);
    }
    let mut grants = grants(&options)?;
    let source = match &path {
        None => code.unwrap_or_default().into_vec(),
        Some(path) => source::read_script(path)?,
    };
    let language = lang.unwrap_or_else(|| source::detect_language(path.as_deref(), &source));
    let is_wasi = language == Language::Wasi;
    if !is_wasi {
        Script::check_size(&source)?;
    }
    let origin = match path {
        None => Origin::Inline,
        Some(path) if path == Path::new("-") => Origin::Stdin,
        // A named session outlives each script, which is only a cell of it.
        Some(_) if session.name.is_some() => Origin::Inline,
        Some(path) if is_wasi => Origin::File(path.file_name().unwrap_or_default().into()),
        Some(path) => Origin::File(grant_script(&path, &source, &options.files, &mut grants)?),
    };
    if language == Language::Python {
        options.settings.packages.add_inline(&source)?;
    }
    let work = Work::new(language, Script { source, origin, args });
    let mode = if cells {
        Mode::Cells(Cell::split(&work))
    } else if session.name.is_some() {
        let source = &*work.code().1;
        Mode::Cells(vec![Cell::new(source.strip_prefix(b"\xef\xbb\xbf").unwrap_or(source))])
    } else {
        Mode::Once
    };
    Ok(Request { mode, ..request(work, grants, options, Some(session), config)? })
}

fn from_notebook(
    path: &Path,
    args: Vec<OsString>,
    options: Resolved,
    session: SessionOptions,
    config: &CliConfig,
) -> Result<Request> {
    let (mut cells, notebook) = source::read_notebook(path)?;
    let work = Work::Python(Script { args, ..Script::inline("") });
    let mut request = request(work, grants(&options)?, options, Some(session), config)?;
    let is_saved = request.output.out.is_some();
    request.job.wants_value = true;
    request.job.wants_outputs |= is_saved;
    // Output that does not fit in the notebook must not pass for whole.
    request.has_max_output |= is_saved;
    for cell in &mut cells {
        cell.is_notebook = is_saved;
        cell.skips_tables = !request.json;
    }
    Ok(Request { mode: Mode::Cells(cells), notebook: Some(notebook), ..request })
}

/// Trims the names in `packages`, and adds those in the `requirements` files.
pub fn complete_packages(packages: &mut Packages, requirements: &[PathBuf]) -> Result<()> {
    for spec in packages.pip.iter_mut().chain(&mut packages.npm).chain(&mut packages.apt) {
        *spec = spec.trim().into();
    }
    requirements.iter().try_for_each(|path| packages.add_requirements(path))
}

/// Adds the grants, the requirements files and the template to the settings in `options`.
fn complete_settings(options: &mut Resolved, grants: Grants, config: &CliConfig) -> Result<()> {
    let settings = &mut options.settings;
    settings.grants = grants;
    complete_packages(&mut settings.packages, &options.requirements)?;
    if let Some(name) = &options.template {
        settings.template = Some(Template::open(&config.data()?, name)?);
    }
    Ok(())
}

fn request(
    work: Work,
    grants: Grants,
    mut options: Resolved,
    session: Option<SessionOptions>,
    config: &CliConfig,
) -> Result<Request> {
    complete_settings(&mut options, grants, config)?;
    let named = session.and_then(|SessionOptions { name, restart }| {
        Some(NamedSession {
            name: name?,
            label: label(&options.settings, &options.files, options.template.as_deref()),
            is_explicit: options.is_explicit,
            scope: if restart { RestoreScope::Files } else { RestoreScope::Whole },
        })
    });
    if options.output.dry_run && named.is_some() {
        return Err(Error::denied(
            "after --dry-run, the session's next command would apply it all",
        )
        .hint("use --approve ask, or leave --session out"));
    }
    Ok(Request {
        job: Job::with_settings(work, options.settings),
        mode: Mode::Once,
        notebook: None,
        output: options.output,
        json: options.json,
        verbose: options.verbose,
        named,
        tty: false,
        has_max_output: options.has_max_output,
    })
}

/// Returns what sets a session apart from one that was started with no options. Sessions store
/// this label, so a setting that is left at its default must add nothing.
fn label(job: &JobSettings, files: &Files, template: Option<&str>) -> String {
    let paths = files.copies.iter().chain(&files.dir).map(Path::new);
    // The same words in another folder grant other files.
    let paths = paths.chain(files.mounts.iter().map(Path::new)).flat_map(std::path::absolute);
    let paths: Vec<_> = paths.map(|path| path.to_string_lossy().into_owned()).collect();
    let mut policy = job.policy.clone();
    policy.take_times(&Policy::default());
    let mut packages = job.packages.clone();
    packages.refresh = false;
    let rest = json!({"tier": job.tier, "paths": paths, "template": template, "hide": files.hide, "show": files.show});
    let own = json!([policy, packages, rest]);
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
