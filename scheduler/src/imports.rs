//! What a Python source plainly needs, from its syntax tree.
//!
//! A miss here costs only an abandoned attempt in wasm, so this looks for what is nearly certain
//! and leaves the rest to run time.

mod programs;

use std::collections::HashMap;
use std::sync::LazyLock;

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{Expr, ExprCall, Stmt};
use rung_tier_wasm::native_needs;
use rung_tiers::{Need, UnmetNeed};

use crate::languages::shell::command_need;
use crate::syntax;

/// Deeper nodes are not visited.
const MAX_DEPTH: usize = 100;

/// Dotted names, and what importing or naming them needs. A name covers all that is inside it, and
/// one that ends in `*` is a prefix. What a package needs comes from the environment's lock.
static NEEDS: [(Need, &str, &str); 5] = [
    (Need::Process, "a process", "subprocess os.system os.popen os.posix_spawn"),
    (
        Need::Linux,
        "a process",
        "multiprocessing pty os.fork os.forkpty os.exec* os.spawn* \
         os.posix_spawnp asyncio.create_subprocess_* concurrent.futures.ProcessPoolExecutor",
    ),
    (
        Need::Socket,
        "a socket",
        "socket socketserver ssl ftplib imaplib poplib smtplib http.server urllib.request.urlopen \
         urllib.request.urlretrieve http.client.HTTPConnection http.client.HTTPSConnection \
         asyncio.open_connection asyncio.start_server requests.get requests.post httpx.get \
         httpx.post",
    ),
    (
        Need::Thread,
        "a thread",
        "threading.Thread threading.Timer _thread.start_new_thread asyncio.to_thread \
         concurrent.futures.ThreadPoolExecutor",
    ),
    (Need::NativeModule, "a native module", "ctypes curses mmap"),
];

/// Returns the first need in `source` that is not met. `is_met` is given a top-level module and what
/// that would need.
pub fn need(source: &[u8], is_met: impl Fn(&str, &Need) -> bool) -> Option<UnmetNeed> {
    search(source, &is_met, |search| search.found).flatten()
}

/// Returns the top-level modules that `source` imports.
pub fn named(source: &[u8]) -> Vec<String> {
    search(source, &|_, _| true, |search| search.modules).unwrap_or_default()
}

fn search<T>(
    source: &[u8],
    is_met: &dyn Fn(&str, &Need) -> bool,
    take: impl FnOnce(Search<'_>) -> T,
) -> Option<T> {
    let source = String::from_utf8_lossy(source);
    if !source.contains("import") {
        return None;
    }
    syntax::inspect(&source, |parsed| {
        // CPython words the syntax errors, and does so in wasm.
        let module = parsed.syntax().as_module().filter(|_| parsed.has_valid_syntax())?;
        let mut search =
            Search { is_met, names: HashMap::new(), modules: Vec::new(), depth: 0, found: None };
        search.visit_body(&module.body);
        Some(take(search))
    })?
}

/// Returns what a dotted name needs, and the words for that.
fn need_of(name: &str) -> Option<(Need, &'static str)> {
    let covers = |known: &str| match known.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => {
            name.strip_prefix(known).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        }
    };
    // A script has hundreds of names, and splitting the lists for each would outlast the parse.
    static KNOWN: LazyLock<Vec<(&str, &Need, &str)>> = LazyLock::new(|| {
        let mut known = Vec::new();
        for (need, words, names) in &NEEDS {
            known.extend(names.split_whitespace().map(|name| (name, need, *words)));
        }
        known
    });
    KNOWN.iter().find(|(known, ..)| covers(known)).map(|&(_, need, words)| (need.clone(), words))
}

/// Returns the native packages that importing the top-level `module` needs, each with the words for it.
fn packages_needed_by(module: &str) -> impl Iterator<Item = (Need, &'static str)> {
    let names = rung_environment::provider(module).into_iter().flat_map(native_needs);
    names.map(|name| (Need::Package(name.into()), "a native package"))
}

struct Search<'a> {
    is_met: &'a dyn Fn(&str, &Need) -> bool,
    /// What each imported name stands for.
    names: HashMap<&'a str, String>,
    modules: Vec<String>,
    depth: usize,
    found: Option<UnmetNeed>,
}

impl<'a> Search<'a> {
    fn check(&mut self, verb: &str, name: &str) {
        let top = name.split('.').next().unwrap_or(name);
        let is_import = !verb.is_empty();
        if is_import {
            self.modules.push(top.into());
        }
        let packages = is_import.then(|| packages_needed_by(top)).into_iter().flatten();
        let mut needs = need_of(name).into_iter().chain(packages);
        if self.found.is_none()
            && let Some((need, words)) = needs.find(|(need, _)| !(self.is_met)(top, need))
        {
            self.found = Some(UnmetNeed::new(need, format!("{verb}{name} needs {words}")));
        }
    }

    /// Looks for a program that a call plainly starts, and that only Linux has.
    fn check_call(&mut self, call: &ExprCall) {
        let Some(function) = self.resolve(&call.func) else { return };
        let module = function.split('.').next().unwrap_or(&function);
        if self.found.is_none()
            && let Some(words) = programs::command_line(&function, call)
        {
            self.found = command_need(&words, &|need| (self.is_met)(module, need));
        }
    }

    /// Returns the dotted name that an expression such as `os.path.join` stands for.
    fn resolve(&self, mut expression: &Expr) -> Option<String> {
        let mut attributes = Vec::new();
        while let Expr::Attribute(attribute) = expression {
            attributes.push(attribute.attr.as_str());
            expression = &attribute.value;
        }
        attributes.push(self.names.get(expression.as_name_expr()?.id.as_str())?);
        attributes.reverse();
        Some(attributes.join("."))
    }

    fn descend(&mut self, walk: impl FnOnce(&mut Self)) {
        if self.found.is_none() && self.depth < MAX_DEPTH {
            self.depth += 1;
            walk(self);
            self.depth -= 1;
        }
    }
}

impl<'a> Visitor<'a> for Search<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Import(import) => {
                for alias in &import.names {
                    let name = alias.name.as_str();
                    let top = name.split('.').next().unwrap_or(name);
                    let (bound, meaning) =
                        alias.asname.as_ref().map_or((top, top), |to| (to, name));
                    self.names.insert(bound, meaning.into());
                    self.check("import ", name);
                }
            }
            Stmt::ImportFrom(import) if import.level == 0 => {
                let Some(module) = &import.module else { return };
                self.check("import ", module);
                for alias in &import.names {
                    let bound = alias.asname.as_ref().unwrap_or(&alias.name);
                    self.names.insert(bound, format!("{module}.{}", alias.name));
                }
            }
            Stmt::If(branch)
                if self.resolve(&branch.test).as_deref() == Some("typing.TYPE_CHECKING") =>
            {
                for clause in &branch.elif_else_clauses {
                    self.descend(|search| search.visit_body(&clause.body));
                }
            }
            _ => self.descend(|search| visitor::walk_stmt(search, statement)),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        match self.resolve(expression) {
            Some(name) => self.check("", &name),
            None => self.descend(|search| visitor::walk_expr(search, expression)),
        }
        if let Expr::Call(call) = expression {
            self.check_call(call);
        }
    }

    fn visit_annotation(&mut self, _: &'a Expr) {}

    fn visit_pattern(&mut self, _: &'a ruff_python_ast::Pattern) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn need(source: &str) -> Option<String> {
        super::need(source.as_bytes(), |name, _| name == "pty").map(|unmet| unmet.reason)
    }

    #[test]
    fn what_is_plainly_needed_is_named() {
        for (source, reason) in [
            ("import json, subprocess as sp", "import subprocess needs a process"),
            (
                "from multiprocessing.pool import Pool",
                "import multiprocessing.pool needs a process",
            ),
            ("import os\nos.system('ls')", "os.system needs a process"),
            ("import os.path\nprint(f\"{os.execvp('a', [])}\")", "os.execvp needs a process"),
            ("from os import fork as f\nf()", "os.fork needs a process"),
            ("import threading as t\nclass A(t.Thread): pass", "threading.Thread needs a thread"),
            (
                "from urllib import request\nrequest.urlopen(u).read()",
                "urllib.request.urlopen needs a socket",
            ),
            ("%cd a\nimport numpy.linalg", "import numpy.linalg needs a native package"),
            ("from docx import Document", "import docx needs a native package"),
            ("import requests\nrequests.get(u)", "requests.get needs a socket"),
            ("def f():\n\timport ctypes", "import ctypes needs a native module"),
            ("\u{feff}import socket\r\n", "import socket needs a socket"),
        ] {
            assert_eq!(need(source).as_deref(), Some(reason), "{source}");
        }
    }

    #[test]
    fn what_only_looks_like_a_need_is_left_to_run() {
        for source in [
            "print('import subprocess')  # import socket",
            "import os, threading\nos.getcwd(), threading.Lock(), os.systemd",
            "import json\nos.system('not imported')",
            "import socketio, pty",
            "import IPython, jinja2, requests, sympy, yaml",
            "from . import socket",
            "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n  import socket",
            "import threading\ndef f(t: threading.Thread): pass",
            "import subprocess\nthis is not python(",
        ] {
            assert_eq!(need(source), None, "{source}");
        }
    }

    #[test]
    fn a_program_that_only_linux_has_is_named() {
        let is_met = |_: &str, need: &Need| match need {
            Need::Program(name) => name != "git" && name != "pip",
            other => *other == Need::Process,
        };
        for (call, program) in [
            ("subprocess.run(['git', 'status'])", Some("git")),
            ("subprocess.Popen(('git', name))", Some("git")),
            ("subprocess.check_output('ls | git apply', shell=True)", Some("git")),
            ("subprocess.call(['bash', '-c', 'git log'])", Some("git")),
            ("subprocess.check_call([sys.executable, '-m', 'pip', 'list'])", Some("pip")),
            ("os.system(f'git add {name}')", Some("git")),
            ("os.system(f'git{name}')", None),
            ("os.popen('ls git').read()", None),
            ("subprocess.run(['ls', 'git'])", None),
            ("subprocess.run([name, 'git'])", None),
            ("print('git')", None),
        ] {
            let source = format!("import os, subprocess, sys\n{call}");
            let need = super::need(source.as_bytes(), is_met).map(|unmet| unmet.need);
            assert_eq!(need, program.map(|name| Need::Program(name.into())), "{call}");
        }
    }

    #[test]
    fn no_source_overflows_the_stack() {
        for (open, close) in
            [("-", ""), ("(", ")"), ("[", "]"), ("1+", ""), ("a.", ""), ("f'{", "}'")]
        {
            for depth in [2000, (syntax::MAX_SOURCE - 20) / (open.len() + close.len())] {
                let source = format!("import a\n{}a{}", open.repeat(depth), close.repeat(depth));
                assert_eq!(need(&source), None);
            }
        }
    }

    #[test]
    fn a_source_that_would_be_slow_to_parse_is_left_to_run() {
        let nested = |depth| format!("import ssl\n{}a{}", "f'{".repeat(depth), "}'".repeat(depth));
        assert_eq!((need(&nested(10)).is_some(), need(&nested(10_000))), (true, None));
    }
}
