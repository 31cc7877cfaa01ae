//! What the agent adds to the host's request for the runner. `guest/python/main.py` reads it.

use rung_wire::Program;
use rung_wire::layout::needs_new_python;

pub type Variables = Vec<(String, String)>;

/// Whether an interpreter that started with `old` can serve a job that has `new`.
pub fn can_change(old: &Variables, new: &Variables) -> bool {
    let is_settled = |these: &Variables, those: &Variables| {
        these.iter().all(|variable| !needs_new_python(&variable.0) || those.contains(variable))
    };
    is_settled(old, new) && is_settled(new, old)
}

/// What to send `program`'s interpreter. One that was started before its job gets `variables`.
pub fn of(program: Program, variables: Option<&Variables>) -> Vec<u8> {
    let mut request = match program {
        Program::Python(request) => [request, record("once", b"")].concat(),
        Program::Cell(request)
        | Program::Prestart(request)
        | Program::JavaScript(_, request)
        | Program::CellOf(_, request) => request,
        _ => return Vec::new(),
    };
    for (name, value) in variables.into_iter().flatten() {
        request.extend(record("variable", format!("{name}={value}").as_bytes()));
    }
    request
}

pub fn record(key: &str, value: &[u8]) -> Vec<u8> {
    [format!("{key} {}\n", value.len()).as_bytes(), value].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_variables_that_are_read_at_start_need_a_new_interpreter() {
        let variables = |text: &str| -> Variables {
            let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.map(|(name, value)| (name.into(), value.into())).collect()
        };
        for (new, expected) in
            [("LANG=C A=2", true), ("LANG=de", false), ("A=1", false), ("LANG=C TZ=UTC", false)]
        {
            assert_eq!(can_change(&variables("LANG=C A=1"), &variables(new)), expected, "{new}");
        }
    }
}
