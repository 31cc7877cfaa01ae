//! The index: where it is, and the only requests that are ever sent to it.

use std::io::Read;

use hyper::StatusCode;
use hyper::header::{self, HeaderName};
use percent_encoding::percent_decode_str;
use reqwest::{Client, Response};
use url::Url;

use crate::failure::{Failure, SET_INDEX, origin};
use crate::host_pip::HostPip;
use crate::page::{JSON, Page};
use crate::parse;
use crate::route::Project;
use crate::settings::{Limits, Settings};
use crate::transport::{self, PipOptions, is_loopback};

const MAX_REDIRECTS: usize = 10;

pub(crate) struct Upstream {
    client: Client,
    /// It ends with a slash, and has no credentials.
    pub index: Url,
    credentials: Credentials,
    limits: Limits,
}

enum Credentials {
    None,
    /// pip's URL has some, but the operator has not opted in.
    Withheld,
    Basic {
        user: String,
        password: String,
    },
}

fn parse_index(text: &str, source: &str) -> Result<Url, Failure> {
    // The text is not shown: where it does not parse, nobody can tell which part is a password.
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let cause = || Failure::new(format!("{source} is not an http or https URL"), SET_INDEX);
    let mut url = url.ok_or_else(cause)?;
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

fn strip_credentials(url: &mut Url) {
    // These fail only for a URL that cannot have credentials.
    let _ = (url.set_username(""), url.set_password(None));
}

/// The index that `pip install` would use on the host.
async fn index_of_pip(settings: &Settings, pip: Option<&HostPip<'_>>) -> Result<Url, Failure> {
    if let Some(text) = settings.text("PIP_INDEX_URL") {
        return parse_index(&text, "PIP_INDEX_URL");
    }
    let Some(pip) = pip else {
        let hint = format!("{SET_INDEX}, or install pip: sudo apt-get install python3-pip");
        return Err(Failure::new("no package index is set, and the host has no pip to ask", &hint));
    };
    let is_true = |text: String| matches!(&*text.to_lowercase(), "1" | "true" | "yes" | "on");
    if pip.get("no-index").is_some_and(is_true) {
        return Err(Failure::new("the host's pip is set to use no index", SET_INDEX));
    }
    match pip.get("index-url") {
        Some(text) => parse_index(&text, "pip's index-url"),
        None => parse_index(&pip.built_in_index().await?, "pip's default index"),
    }
}

/// Runs work that is too long for the runtime's own threads.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| {
        Failure::new(format!("the gateway stopped: {error}"), "report this as a bug in rung")
    })?
}

impl Upstream {
    pub async fn discover(settings: &Settings) -> Result<Self, Failure> {
        let own = settings.text("RUNG_PIP_INDEX").map(|text| parse_index(&text, "RUNG_PIP_INDEX"));
        let own = own.transpose()?;
        let pip = match &own {
            // This needs no proxy or certificate, and pip is slow to start.
            Some(index) if index.scheme() == "http" && is_loopback(index) => None,
            // Naming the index is the way round a broken pip.
            Some(_) => HostPip::find(settings).await.unwrap_or(None),
            None => HostPip::find(settings).await?,
        };
        let opted_in = own.is_some() || settings.get("RUNG_PIP_CREDENTIALS") == Some("1".as_ref());
        let mut index = match own {
            Some(index) => index,
            None => index_of_pip(settings, pip.as_ref()).await?,
        };
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let credentials = match (index.username(), index.password()) {
            ("", None) => Credentials::None,
            _ if !opted_in => Credentials::Withheld,
            (user, password) => {
                Credentials::Basic { user: decode(user), password: decode(password.unwrap_or("")) }
            }
        };
        strip_credentials(&mut index);

        let options = pip.map(|pip| PipOptions { proxy: pip.get("proxy"), cert: pip.get("cert") });
        let (settings, limits) = (settings.clone(), settings.limits);
        let client = off_thread(move || transport::client(&settings, &options.unwrap_or_default()));
        Ok(Self { client: client.await?, index, credentials, limits })
    }

    /// A project's page, or `None` if the index has no such project.
    pub async fn page(&self, project: &Project) -> Result<Option<Page>, Failure> {
        let fetch = tokio::time::timeout(self.limits.page_time, self.fetch_page(project));
        fetch.await.map_err(|_| {
            let time = self.limits.page_time;
            Failure::bad_answer(&self.index, format!("took over {time:?} to send {project}'s page"))
        })?
    }

    async fn fetch_page(&self, project: &Project) -> Result<Option<Page>, Failure> {
        let mut url = self.index.clone();
        url.set_path(&format!("{}{project}/", self.index.path()));
        let accept = format!("{JSON}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1");
        let mut response = self.get(url, &accept, "gzip").await?;
        if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE) {
            return Ok(None);
        }
        self.check_status(&response)?;

        let (url, limit) = (response.url().clone(), self.limits.page_bytes);
        let has = |name: HeaderName, word| {
            let value = response.headers().get(name).and_then(|value| value.to_str().ok());
            value.is_some_and(|value| value.to_ascii_lowercase().contains(word))
        };
        let (json, gzip) =
            (has(header::CONTENT_TYPE, "json"), has(header::CONTENT_ENCODING, "gzip"));
        let mut body = Vec::new();
        while body.len() <= limit
            && let Some(chunk) = response.chunk().await.map_err(|e| Failure::network(&url, e))?
        {
            body.extend_from_slice(&chunk);
        }
        let project = project.clone();
        off_thread(move || {
            read_page(body, gzip, json, limit, &url).map(Some).map_err(|problem| {
                Failure::bad_answer(&url, format!("sent a page for {project} that {problem}"))
            })
        })
        .await
    }

    /// Starts to download a file that a page listed.
    pub async fn file(&self, url: &Url) -> Result<Response, Failure> {
        let response = self.get(url.clone(), "*/*", "identity").await?;
        self.check_status(&response)?;
        Ok(response)
    }

    fn check_status(&self, response: &Response) -> Result<(), Failure> {
        let withheld = matches!(self.credentials, Credentials::Withheld);
        match response.status() {
            StatusCode::OK => Ok(()),
            status => Err(Failure::status(response.url(), status, withheld)),
        }
    }

    /// Follows redirects itself, so that each step is checked and gets only its own credentials.
    async fn get(&self, mut url: Url, accept: &str, encoding: &str) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            if let Some(problem) = objection(&self.index, &url) {
                let target = origin(&url);
                return Err(Failure::bad_answer(
                    &self.index,
                    format!("leads to {target}, {problem}"),
                ));
            }
            strip_credentials(&mut url);
            let mut request = self.client.get(url.clone());
            request =
                request.header(header::ACCEPT, accept).header(header::ACCEPT_ENCODING, encoding);
            if let Credentials::Basic { user, password } = &self.credentials
                && url.origin() == self.index.origin()
            {
                request = request.basic_auth(user, Some(password));
            }
            let response = request.send().await.map_err(|error| Failure::network(&url, error))?;
            if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
                return Ok(response);
            }
            let location = response.headers().get(header::LOCATION);
            let next = location.and_then(|location| url.join(location.to_str().ok()?).ok());
            url = next.ok_or_else(|| Failure::bad_answer(&url, "redirected to no valid URL"))?;
        }
        Err(Failure::bad_answer(&url, format!("redirected more than {MAX_REDIRECTS} times")))
    }
}

/// Why a link or a redirect from `index` to `url` is not followed, if it is not.
fn objection(index: &Url, url: &Url) -> Option<&'static str> {
    match (index.scheme(), url.scheme()) {
        _ if is_loopback(url) && !is_loopback(index) => Some("which is the host itself"),
        ("https", "http") => Some("which is not encrypted"),
        (_, "http" | "https") => None,
        _ => Some("which is not an http or https URL"),
    }
}

fn read_page(
    mut body: Vec<u8>,
    gzip: bool,
    json: bool,
    limit: usize,
    url: &Url,
) -> Result<Page, String> {
    if gzip && body.len() <= limit {
        let mut plain = Vec::new();
        let mut decoder = flate2::read::MultiGzDecoder::new(&body[..]).take(limit as u64 + 1);
        decoder.read_to_end(&mut plain).map_err(|error| format!("is not valid gzip: {error}"))?;
        body = plain;
    }
    if body.len() > limit {
        return Err(format!("is over {limit} bytes long"));
    }
    if json { parse::json(&body, url) } else { parse::html(&body, url) }
}
