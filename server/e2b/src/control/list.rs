//! A key's sandboxes, filtered and in pages.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::http::Uri;
use axum::response::{AppendHeaders, IntoResponse, Response};
use percent_encoding::percent_decode_str;
use rung_server::ServerSession;
use serde::Deserialize;
use serde_json::Value;

use super::{Caller, view};
use crate::failure::{Failure, Result};
use crate::input::query;
use crate::sandbox::Sandbox;

const MAX_PAGE: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    metadata: Option<String>,
    state: Option<String>,
    template: Option<String>,
    started_after: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Paging {
    order: Option<SortOrder>,
    limit: Option<usize>,
    next_token: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum SortOrder {
    Asc,
    Desc,
}

/// Serves the first version of the list, which has no pages and no paused sandboxes.
pub async fn running(caller: Caller, uri: Uri) -> Result<Json<Value>> {
    let found = matching(&caller, &Filter { state: Some("running".into()), ..query(&uri)? })?;
    Ok(Json(found.iter().map(view::summary).collect()))
}

pub async fn page(caller: Caller, uri: Uri) -> Result<Response> {
    paged(matching(&caller, &query(&uri)?)?, &uri, |sandbox| &sandbox.session, view::summary)
}

fn matching(caller: &Caller, filter: &Filter) -> Result<Vec<Sandbox>> {
    let since = filter.started_after.as_deref().map(|text| {
        parse_time(text).ok_or_else(|| Failure::invalid("startedAfter is not an RFC 3339 time"))
    });
    let since = since.transpose()?.unwrap_or(UNIX_EPOCH);
    let pairs = parse_pairs(filter.metadata.as_deref().unwrap_or_default());
    let is_wanted = |sandbox: &Sandbox| {
        let has_state =
            |states: &String| states.split(',').any(|state| state == view::state(sandbox));
        sandbox.session.created >= since
            && filter.state.as_ref().is_none_or(has_state)
            && filter.template.as_ref().is_none_or(|name| *name == sandbox.record.template)
            && pairs.iter().all(|(name, value)| sandbox.record.metadata.get(name) == Some(value))
    };
    let all = caller.api.app.list(&caller.key).into_iter().filter_map(Sandbox::of);
    Ok(all.filter(is_wanted).collect())
}

/// Returns one page of `items`. The token for the next is the last item's sort key, so that it
/// stays valid when that item is removed.
pub fn paged<T>(
    mut items: Vec<T>,
    uri: &Uri,
    session: impl Fn(&T) -> &Arc<ServerSession>,
    show: impl Fn(&T) -> Value,
) -> Result<Response> {
    let Paging { order, limit, next_token } = query(uri)?;
    let sort_key = |item: &T| {
        let age = session(item).created.duration_since(UNIX_EPOCH).unwrap_or_default();
        format!("{:020}{}", age.as_nanos(), session(item).id)
    };
    let is_ascending = order == Some(SortOrder::Asc);
    items.sort_by_cached_key(sort_key);
    if !is_ascending {
        items.reverse();
    }
    if let Some(last) = next_token {
        items.retain(
            |item| if is_ascending { sort_key(item) > last } else { sort_key(item) < last },
        );
    }
    let limit = limit.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE);
    let token = (items.len() > limit).then(|| ("x-next-token", sort_key(&items[limit - 1])));
    let shown: Value = items.iter().take(limit).map(show).collect();
    Ok((AppendHeaders(token), Json(shown)).into_response())
}

/// Parses a metadata filter. The SDKs escape each name and value, and then write the pairs as a
/// query, which escapes them again.
fn parse_pairs(text: &str) -> Vec<(String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let twice = |text: &str| decode(&decode(&text.replace('+', " ")));
    let pairs = text.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| (twice(name), twice(value))).collect()
}

fn parse_time(text: &str) -> Option<SystemTime> {
    if text.ends_with('Z') {
        return humantime::parse_rfc3339(text).ok();
    }
    let (local, zone) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    let (hours, minutes) = zone.get(1..)?.split_once(':')?;
    let offset =
        Duration::from_mins(hours.parse::<u64>().ok()? * 60 + minutes.parse::<u64>().ok()?);
    match zone.get(..1)? {
        "+" => local.checked_sub(offset),
        "-" => local.checked_add(offset),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_be_in_any_zone() {
        let noon = parse_time("2030-01-02T12:00:00.5Z");
        assert!(noon.is_some());
        assert_eq!(parse_time("2030-01-02T17:30:00.500000+05:30"), noon);
        assert_eq!(parse_time("2030-01-02T04:00:00.5-08:00"), noon);
        assert_eq!(parse_time("soon"), None);
    }
}
