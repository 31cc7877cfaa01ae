//! The address that a guest is given for a Python file, which its lock file may keep.

use percent_encoding::percent_decode_str;
use url::Url;

use super::file_name::FileName;
use super::page::File;
use super::project::{FILES_PATH, Project};
use crate::location::address;
use crate::registry::Links;

impl File {
    pub fn link(&self, project: &Project, links: &Links) -> String {
        let name = &self.name;
        match links {
            Links::Public(public) if self.is_plainly_on(&public.python_files) => self.own_link(),
            Links::Public(public) => {
                let folder = self.public_folder().unwrap_or_else(|| self.redirect_folder(project));
                format!("{}packages/{folder}/{name}", public.python_files)
            }
            Links::Upstream(index) if self.is_plainly_on(index) => self.own_link(),
            Links::Upstream(_) | Links::Gateway => format!("{FILES_PATH}{project}/{name}"),
        }
    }

    /// Whether the file's address is on `server`'s host, ends with its name, and has no query.
    fn is_plainly_on(&self, server: &Url) -> bool {
        let last = self.url.path().rsplit('/').next().unwrap_or_default();
        self.url.origin() == server.origin()
            && self.url.query().is_none()
            && percent_decode_str(last).eq(self.name.bytes())
    }

    fn own_link(&self) -> String {
        address(&self.url).into()
    }

    /// Returns the folder that the public index has the file in, if a mirror's address repeats it.
    /// It is the file's hash, cut in three.
    fn public_folder(&self) -> Option<String> {
        let segments: Vec<_> = self.url.path_segments()?.collect();
        let [.., first, second, rest, _] = segments[..] else { return None };
        let is_hash = [(first, 2), (second, 2), (rest, 60)].iter().all(|(part, length)| {
            part.len() == *length && part.bytes().all(|byte| byte.is_ascii_hexdigit())
        });
        is_hash.then(|| format!("{first}/{second}/{rest}"))
    }

    /// Returns the folder from which the public index redirects to a file, whatever its hash.
    fn redirect_folder(&self, project: &Project) -> String {
        let kind = FileName::parse(&self.name).and_then(|name| name.python_tag).unwrap_or("source");
        let project = project.to_string();
        format!("{kind}/{}/{project}", &project[..1])
    }
}
