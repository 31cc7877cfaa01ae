//! From a cell's outcome to its outputs in nbformat 4.

use std::collections::BTreeMap;

use rung_api::DisplayDetails;
use rung_scheduler::Outcome;
use serde_json::{Map, Value, json};

const TEXT: &str = "text/plain";
/// How the media types start that only rung's own front ends read.
const OWN_TYPES: &str = "application/vnd.rung.";

type Bundle = Map<String, Value>;

/// The outputs of a notebook's code cells, by the cell's index among those.
#[derive(Default)]
pub struct Outputs(BTreeMap<usize, Vec<Output>>);

struct Output {
    json: Value,
    /// The id by which a later cell can update a display.
    display_id: Option<String>,
}

/// What is left of one of a cell's streams.
struct Stream<'a> {
    name: &'static str,
    bytes: &'a [u8],
    position: usize,
}

impl Outputs {
    /// Returns the list for the `outputs` of a code cell.
    pub fn of_cell(&self, index: usize) -> Value {
        self.0.get(&index).into_iter().flatten().map(|output| output.json.clone()).collect()
    }

    /// Adds the outputs of a code cell, whose execution count is `count`.
    pub fn add_cell(&mut self, index: usize, count: usize, outcome: &Outcome) {
        let stderr = without_traceback(outcome);
        let mut streams = [Stream::new("stdout", &outcome.stdout), Stream::new("stderr", &stderr)];
        let displays: Vec<_> = outcome.outputs.iter().cloned().map(split_details).collect();
        // A value that has rich forms is among the displays.
        let result = outcome.value.as_ref().and_then(|value| {
            displays.iter().rposition(|(bundle, details)| {
                !details.update
                    && bundle.len() > 1
                    && bundle.get(TEXT).is_some_and(|it| it == value)
            })
        });

        let mut outputs = Vec::new();
        for (place, (bundle, details)) in displays.into_iter().enumerate() {
            // As in Jupyter, a second display with an id updates the first too.
            if details.id.is_some() {
                self.update(bundle.clone(), &details);
            }
            if details.update {
                continue;
            }
            for (stream, end) in streams.iter_mut().zip([details.stdout, details.stderr]) {
                outputs.extend(stream.take_until(end.unwrap_or(usize::MAX)));
            }
            if details.clear {
                outputs.clear();
            } else {
                outputs.push(display(bundle, details, (Some(place) == result).then_some(count)));
            }
        }
        outputs.extend(streams.iter_mut().filter_map(|stream| stream.take_until(usize::MAX)));
        if let (Some(value), None) = (&outcome.value, result) {
            let bundle = Bundle::from_iter([(TEXT.into(), value.as_str().into())]);
            outputs.push(display(bundle, DisplayDetails::default(), Some(count)));
        }
        if outcome.truncated {
            let note = b"rung: some of this cell's output was cut at its limit\n";
            outputs.extend(Stream::new("stderr", note).take_until(usize::MAX));
        }
        outputs.extend(error(outcome).map(|json| Output { json, display_id: None }));
        self.0.insert(index, outputs);
    }

    fn update(&mut self, bundle: Bundle, details: &DisplayDetails) {
        let data = data(bundle);
        for output in self.0.values_mut().flatten() {
            if output.display_id == details.id {
                output.json["data"] = data.clone();
                output.json["metadata"] = details.metadata.clone().into();
            }
        }
    }
}

impl<'a> Stream<'a> {
    fn new(name: &'static str, bytes: &'a [u8]) -> Self {
        Self { name, bytes, position: 0 }
    }

    /// Returns the output for what was written up to the position `end`, unless that is nothing.
    fn take_until(&mut self, end: usize) -> Option<Output> {
        let mut end = end.clamp(self.position, self.bytes.len());
        // A child process's bytes are not counted, so the position may be inside a character.
        while self.bytes.get(end).is_some_and(|byte| byte & 0xc0 == 0x80) {
            end += 1;
        }
        let text = String::from_utf8_lossy(&self.bytes[self.position..end]);
        self.position = end;
        let json = json!({ "output_type": "stream", "name": self.name, "text": lines(&text) });
        (!text.is_empty()).then_some(Output { json, display_id: None })
    }
}

fn split_details(mut bundle: Bundle) -> (Bundle, DisplayDetails) {
    let details = DisplayDetails::take(&mut bundle);
    (bundle, details)
}

/// Returns a display, or with an execution count, a cell's result.
fn display(bundle: Bundle, details: DisplayDetails, count: Option<usize>) -> Output {
    let mut json = json!({ "output_type": "display_data", "data": data(bundle), "metadata": details.metadata });
    if let Some(count) = count {
        json["output_type"] = "execute_result".into();
        json["execution_count"] = count.into();
    }
    Output { json, display_id: details.id }
}

/// Returns a bundle as the schema has it: any value under a JSON type, and else text.
fn data(bundle: Bundle) -> Value {
    let forms = bundle.into_iter().filter(|(kind, _)| !kind.starts_with(OWN_TYPES));
    let stored = forms.map(|(kind, form)| {
        let is_json = kind == "application/json"
            || (kind.starts_with("application/") && kind.ends_with("+json"));
        let form = match form {
            form if is_json => form,
            Value::String(text) if kind.starts_with("text/") || kind.ends_with("+xml") => {
                lines(&text)
            }
            Value::String(text) => text.into(),
            other => other.to_string().into(),
        };
        (kind, form)
    });
    stored.collect::<Bundle>().into()
}

fn lines(text: &str) -> Value {
    text.split_inclusive('\n').collect()
}

/// Returns the standard error without the traceback, which is an output of its own.
fn without_traceback(outcome: &Outcome) -> Vec<u8> {
    let traceback = outcome.error.as_ref().and_then(|error| error.traceback.as_deref());
    let stderr = String::from_utf8_lossy(&outcome.stderr);
    match traceback.and_then(|traceback| stderr.rsplit_once(traceback)) {
        Some((before, after)) => [before, after].concat().into(),
        None => outcome.stderr.clone(),
    }
}

fn error(outcome: &Outcome) -> Option<Value> {
    let (name, message, traceback) = match (&outcome.error, outcome.exit_code) {
        (Some(error), _) => (&*error.name, error.message.clone(), error.traceback.clone()),
        (None, Some(code @ 1..)) if outcome.restarted => {
            ("KernelDied", format!("the interpreter ended with status {code}"), None)
        }
        (None, Some(code @ 1..)) => ("SystemExit", code.to_string(), None),
        (None, _) => return None,
    };
    let traceback = traceback.unwrap_or_else(|| format!("{name}: {message}"));
    let traceback: Vec<_> = traceback.lines().collect();
    Some(
        json!({ "output_type": "error", "ename": name, "evalue": message, "traceback": traceback }),
    )
}

#[cfg(test)]
mod tests {
    use rung_api::{JobError, Status};

    use super::*;

    fn outcome(stdout: &str, displays: &[(&str, Value)]) -> Outcome {
        let mut outcome = Outcome::new(Status::Ok);
        outcome.stdout = stdout.into();
        for (text, details) in displays {
            let bundle =
                [(TEXT.into(), json!(text)), (DisplayDetails::KEY.into(), details.clone())];
            outcome.outputs.push(Bundle::from_iter(bundle));
        }
        outcome
    }

    /// Returns the first line of each output of a cell.
    fn texts(outputs: &Outputs, index: usize) -> Value {
        let text = |output: &Value| output.get("text").unwrap_or(&output["data"][TEXT])[0].clone();
        outputs.of_cell(index).as_array().unwrap().iter().map(text).collect()
    }

    #[test]
    fn displays_stand_between_prints_and_are_cleared_and_updated() {
        let mut outputs = Outputs::default();
        let displays = [
            ("", json!({"clear": true, "stdout": 5})),
            ("first", json!({"id": "a", "stdout": 6})),
            ("second", json!({"stdout": 0})),
        ];
        outputs.add_cell(0, 1, &outcome("gone\néafter", &displays));
        assert_eq!(texts(&outputs, 0), json!(["é", "first", "second", "after"]));

        outputs.add_cell(1, 2, &outcome("", &[("new", json!({"id": "a", "update": true}))]));
        assert_eq!(texts(&outputs, 0), json!(["é", "new", "second", "after"]));
        assert_eq!(texts(&outputs, 1), json!([]));
    }

    #[test]
    fn a_traceback_is_an_error_and_no_part_of_a_stream() {
        let mut failed = Outcome::new(Status::Error);
        failed.stderr = b"warning\nTraceback\nE: m\n".into();
        failed.error = Some(JobError {
            name: "E".into(),
            message: "m".into(),
            traceback: Some("Traceback\nE: m\n".into()),
            ..JobError::default()
        });
        let mut outputs = Outputs::default();
        outputs.add_cell(0, 1, &failed);
        let expected = json!([
            {"output_type": "stream", "name": "stderr", "text": ["warning\n"]},
            {"output_type": "error", "ename": "E", "evalue": "m", "traceback": ["Traceback", "E: m"]},
        ]);
        assert_eq!(outputs.of_cell(0), expected);
    }

    #[test]
    fn only_a_json_type_holds_more_than_text() {
        let bundle =
            json!({"text/x": [1], "application/a+json": [1], "application/vnd.rung.columns": ""});
        let stored = data(bundle.as_object().unwrap().clone());
        assert_eq!(stored, json!({"text/x": "[1]", "application/a+json": [1]}));
    }
}
