//! The command line that a call such as `subprocess.run` plainly starts.

use ruff_python_ast::{Expr, ExprCall, FStringPart, InterpolatedStringElement};

/// The functions whose first argument is a line for the shell.
const SHELL_CALLS: [&str; 4] =
    ["os.popen", "os.system", "subprocess.getoutput", "subprocess.getstatusoutput"];
/// The functions of `subprocess` that take a program's words, or a line with `shell=True`.
const PROGRAM_CALLS: [&str; 5] = ["Popen", "call", "check_call", "check_output", "run"];

/// Returns the first words of the command line of `call`, as far as the source has them written
/// out. `function` is the dotted name that it calls.
pub fn command_line<'a>(function: &str, call: &'a ExprCall) -> Option<Vec<&'a str>> {
    let takes_words =
        function.strip_prefix("subprocess.").is_some_and(|name| PROGRAM_CALLS.contains(&name));
    if !takes_words && !SHELL_CALLS.contains(&function) {
        return None;
    }
    let is_for_shell = !takes_words || call.arguments.find_keyword("shell").is_some();
    let words = match call.arguments.args.first()? {
        line if is_for_shell => return Some(vec!["sh", "-c", known_start(line)?]),
        Expr::List(list) => &list.elts[..],
        Expr::Tuple(tuple) => &tuple.elts[..],
        program => std::slice::from_ref(program),
    };
    // The first word of these is mostly `sys.executable`.
    if let [_, option, module, ..] = words
        && [text(option), text(module)] == [Some("-m"), Some("pip")]
    {
        return Some(vec!["pip"]);
    }
    Some(words.iter().map_while(text).collect())
}

fn text(expression: &Expr) -> Option<&str> {
    Some(expression.as_string_literal_expr()?.value.to_str())
}

/// Returns a string, or the whole words that an f-string starts with.
fn known_start(line: &Expr) -> Option<&str> {
    let Expr::FString(formatted) = line else { return text(line) };
    let FStringPart::FString(first) = formatted.value.iter().next()? else { return None };
    let InterpolatedStringElement::Literal(start) = first.elements.first()? else { return None };
    Some(start.value.rsplit_once(' ')?.0)
}
