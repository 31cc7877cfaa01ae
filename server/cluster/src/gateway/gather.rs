//! Requests that go to every worker. One that does not answer is left out.

use std::collections::BTreeMap;
use std::fmt::Write;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use rung_server::{Key, errors, read_json};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Gateway;
use crate::bus::unavailable;
use crate::tunnel::WORKER_HEADER;
use crate::{Error, Result};

/// What is read of each item in a list.
#[derive(Default, PartialEq, PartialOrd, Eq, Ord, Deserialize)]
struct SortKey {
    #[serde(default)]
    created: String,
    id: String,
}

impl Gateway {
    async fn send_to_all(&self, mut head: Parts, body: Bytes) -> Vec<Response> {
        head.headers.remove(header::CONTENT_LENGTH);
        let workers: Vec<_> = self.roster.borrow().present().cloned().collect();
        let sends = workers.iter().map(|worker| async {
            let request = Request::from_parts(head.clone(), body.clone().into());
            let sent = async {
                self.send(self.bus.call(worker).await.map_err(unavailable)?, request).await
            };
            let log_failure = |error: &Error| {
                let name = self.roster.borrow().name_of(worker);
                tracing::warn!(worker = name, error = error.message, "a worker has not answered");
            };
            sent.await.inspect_err(log_failure).ok()
        });
        join_all(sends).await.into_iter().flatten().collect()
    }

    /// Returns each worker's name and answer.
    async fn read_all(&self, request: Request) -> Vec<(String, Bytes)> {
        let mut head = request.into_parts().0;
        let mut all = Vec::new();
        head.method = Method::GET;
        for response in self.send_to_all(head, Bytes::new()).await {
            let name = response.headers().get(WORKER_HEADER).and_then(|value| value.to_str().ok());
            let name = name.filter(|_| response.status().is_success()).map(String::from);
            all.extend(name.zip(axum::body::to_bytes(response.into_body(), usize::MAX).await.ok()));
        }
        all
    }

    pub(super) async fn list(
        &self,
        field: &str,
        needs_every_worker: bool,
        request: Request,
    ) -> Result<Response> {
        let workers = self.roster.borrow().present().count();
        let answers = self.read_all(request).await;
        if needs_every_worker && answers.len() < workers {
            return Err(unavailable(format!(
                "a worker has not answered, so the list would lack its {field}"
            )));
        }
        let json = merge_lists(field, answers.iter().map(|(_, json)| &json[..]));
        Ok(([(header::CONTENT_TYPE, "application/json")], json).into_response())
    }

    pub(super) async fn metrics(&self, request: Request) -> Result<Response> {
        let answers = self.read_all(request).await;
        let texts =
            answers.iter().flat_map(|(name, text)| Some((&**name, str::from_utf8(text).ok()?)));
        Ok(([(header::CONTENT_TYPE, rung_server::METRICS_TYPE)], merge_metrics(texts))
            .into_response())
    }

    pub(super) async fn reply(&self, key: &Key, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        let (IgnoredAny, json, _charge) = read_json(key, body).await?;
        let answers = self.send_to_all(head, json).await.into_iter();
        let best = answers
            .min_by_key(|answer| (answer.status() == StatusCode::NOT_FOUND, answer.status()));
        best.ok_or_else(|| errors::not_found("no job is waiting for that"))
    }
}

/// Joins the workers' lists. The items are left as they were written, since a tool's argument may
/// be any number.
fn merge_lists<'a>(field: &str, answers: impl Iterator<Item = &'a [u8]>) -> String {
    let lists = answers.flat_map(serde_json::from_slice::<BTreeMap<&str, Vec<&RawValue>>>);
    let items = lists.flat_map(|mut lists| lists.remove(field)).flatten();
    let mut items: Vec<(SortKey, _)> = items
        .map(|item| (serde_json::from_str(item.get()).unwrap_or_default(), item.get()))
        .collect();
    // Only sessions say when they began, and one that is changing workers is on both.
    if items.iter().all(|(key, _)| !key.created.is_empty()) {
        items.sort();
        items.dedup_by(|a, b| a.0 == b.0);
    }
    let items: Vec<_> = items.into_iter().map(|(_, json)| json).collect();
    format!(r#"{{"{field}":[{}]}}"#, items.join(","))
}

/// Returns each family of metrics once, with every worker's samples under the label `worker`.
fn merge_metrics<'a>(texts: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut families = BTreeMap::<&str, (Vec<&str>, String)>::new();
    for (worker, text) in texts {
        let mut family = "";
        for line in text.lines().filter(|line| *line != "# EOF") {
            if let Some(comment) = line.strip_prefix("# ") {
                family = comment.split(' ').nth(1).unwrap_or_default();
                let comments = &mut families.entry(family).or_default().0;
                comments.extend(Some(line).filter(|new| !comments.contains(new)));
                continue;
            }
            let samples = &mut families.entry(family).or_default().1;
            let _ = match (line.split_once('{'), line.split_once(' ').unwrap_or_default()) {
                (Some((name, rest)), _) => writeln!(samples, "{name}{{worker=\"{worker}\",{rest}"),
                (None, (name, value)) => writeln!(samples, "{name}{{worker=\"{worker}\"}} {value}"),
            };
        }
    }
    let families =
        families.values().map(|(comments, samples)| comments.join("\n") + "\n" + samples);
    families.collect::<String>() + "# EOF\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sessions_come_once_and_oldest_first_and_calls_as_they_are() {
        let [a, b] = [r#"{"id":"a","created":"2"}"#, r#"{"id":"b","created":"1"}"#];
        let lists = [format!(r#"{{"s":[{a}]}}"#), format!(r#"{{"s":[{b},{a}]}}"#)];
        assert_eq!(merge_lists("s", lists.iter().map(String::as_bytes)), lists[1]);
        let calls = r#"{"c":[{"id":"z","args":[123456789012345678901234567890]},{"id":"a"}]}"#;
        assert_eq!(merge_lists("c", [calls.as_bytes()].into_iter()), calls);
    }

    #[test]
    fn a_family_of_metrics_is_described_once() {
        let text = "# TYPE a counter\na_total{x=\"1\"} 2\n# TYPE b gauge\nb 3\n# EOF\n";
        assert_eq!(
            merge_metrics([("p", text), ("q", text)].into_iter()),
            "# TYPE a counter\na_total{worker=\"p\",x=\"1\"} 2\na_total{worker=\"q\",x=\"1\"} 2\n\
             # TYPE b gauge\nb{worker=\"p\"} 3\nb{worker=\"q\"} 3\n# EOF\n"
        );
    }
}
