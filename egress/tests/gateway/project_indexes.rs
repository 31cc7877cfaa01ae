//! A project that names a server of its own.

use std::sync::Arc;

use rung_egress::{Access, Gateway, Notice};
use serde_json::json;

use crate::fake_host::{Host, with_password};
use crate::hooks::RecordingHooks;
use crate::known::project;
use crate::rig::{Index, get};

/// Two servers that have nothing, so a name that passes gets a 404.
struct Servers {
    host: Host,
    public: Index,
    private: Index,
}

impl Servers {
    async fn new() -> Self {
        Self { host: Host::new(), public: Index::start().await, private: Index::start().await }
    }

    /// A gateway for a project with one file, in which `URL` stands for the private server.
    fn job(
        &self,
        (path, text): (&str, &str),
        variables: &[(&str, &str)],
        access: Access,
    ) -> Gateway {
        let public = self.public.url();
        let own =
            [("RUNG_PIP_INDEX", &*public), ("RUNG_NPM_REGISTRY", &public), ("FAKE_NPM", "{}")];
        let text = text.replace("URL", &with_password(&format!("{}/", self.private.url())));
        let access = Access { known: project(&[(path, &text)]), ..access };
        self.host.gateway(&[&own, variables].concat()).with_access(access)
    }
}

#[tokio::test]
async fn a_name_that_may_be_private_is_refused_and_sent_nowhere() {
    let rig = Servers::new().await;
    let uv = "[[tool.uv.index]]\nname = 'x'\nurl = 'URL'\nexplicit = true\n\
              [tool.uv.sources]\nCorp_Lib = [{ index = 'x' }]";
    let poetry = "[[tool.poetry.source]]\nname = 'x'\nurl = 'URL'\npriority = 'explicit'\n\
                  [tool.poetry.dependencies]\ncorp-lib = { version = '1', source = 'x' }";
    let pip = "/pypi/simple/corp-lib/";
    for (file, refused, passed) in [
        ((".npmrc", "@corp:registry=URL"), "/npm/@corp/lib", Some("/npm/@other/lib")),
        ((".npmrc", "@corp:registry=${OURS}"), "/npm/@corp/lib/-/lib-1.0.0.tgz", None),
        ((".npmrc", "registry = \"URL\""), "/npm/express", Some("/pypi/simple/obscurelib/")),
        (("web/.npmrc", "registry=URL"), "/npm/corp-lib", Some("/npm/react")),
        (("requirements.txt", "--extra-index-url URL\ncorp-lib"), pip, Some("/pypi/simple/six/")),
        (("requirements.txt", "-iURL"), pip, Some("/npm/obscurelib")),
        (("requirements.txt", "--no-index --find-links=URL"), pip, None),
        (("Pipfile", "[[source]]\nname = 'pypi'\nurl = 'URL'"), pip, None),
        (("pyproject.toml", "[[tool.uv.index]]\nurl = 'URL'"), pip, None),
        (("pyproject.toml", uv), pip, Some("/pypi/simple/obscurelib/")),
        (("pyproject.toml", poetry), pip, Some("/pypi/simple/obscurelib/")),
    ] {
        let job = rig.job(file, &[], Access::default());
        let before = rig.public.requests_seen().len();
        let answer = get(&job, refused).await;
        assert!(answer.status == 403 && answer.body.contains(file.0), "{file:?}: {answer:?}");
        assert!(
            answer.body.contains("_MIRROR_OF=") && !answer.body.contains("name:"),
            "{answer:?}"
        );
        assert_eq!(rig.public.requests_seen().len(), before);
        if let Some(path) = passed {
            assert_eq!(get(&job, path).await.status, 404, "{file:?}");
        }
    }
    assert!(rig.private.requests_seen().is_empty());
}

#[tokio::test]
async fn a_well_known_name_passes_with_a_warning() {
    let rig = Servers::new().await;
    let hooks = Arc::new(RecordingHooks::default());
    let access = Access { hooks: Some(hooks.clone()), ..Access::default() };
    let job = rig.job(("requirements.txt", "--extra-index-url URL"), &[], access);
    assert_eq!(get(&job, "/pypi/simple/six/").await.status, 404);
    let notices = hooks.notices();
    assert!(
        matches!(&notices[..], [Notice::IndexNotUsed { what }] if what.contains(&rig.private.origin))
    );
}

#[tokio::test]
async fn a_server_that_the_host_uses_or_mirrors_or_the_job_is_granted_is_no_obstacle() {
    let rig = Servers::new().await;
    let url = rig.private.url();
    let origin = &*rig.private.origin;
    let scoped = json!({"@corp:registry": url}).to_string();
    let npmrc = (".npmrc", "@corp:registry=URL");
    let requirements = ("requirements.txt", "--extra-index-url URL");
    let pip = "/pypi/simple/corp-lib/";
    rig.private.put("/simple/corp-lib/", "<a href=/corp_lib-1.whl>");
    for (file, variable, path, server) in [
        (npmrc, ("FAKE_NPM", &*scoped), "/npm/@corp/lib", &rig.private),
        (
            (".npmrc", "registry=x\nregistry=URL"),
            ("RUNG_NPM_REGISTRY", &url),
            "/npm/a",
            &rig.private,
        ),
        (requirements, ("RUNG_PIP_PRIVATE_INDEX", &url), pip, &rig.private),
        (npmrc, ("RUNG_NPM_MIRROR_OF", origin), "/npm/@corp/lib", &rig.public),
        (requirements, ("RUNG_PIP_MIRROR_OF", &url), pip, &rig.public),
    ] {
        let asked = || rig.public.requests_seen().len() + rig.private.requests_seen().len();
        let before = (asked(), server.requests_seen().len());
        let answer = get(&rig.job(file, &[variable], Access::default()), path).await;
        assert_eq!(
            (asked(), server.requests_seen().len()),
            (before.0 + 1, before.1 + 1),
            "{answer:?}"
        );
    }
    let rules = vec![origin["http://".len()..].parse().unwrap()];
    let job = rig.job(requirements, &[], Access { rules, ..Access::default() });
    assert_eq!(get(&job, pip).await.status, 404);
}

#[tokio::test]
async fn a_project_that_names_pips_default_index_gets_the_hosts() {
    let rig = Servers::new().await;
    let pipfile = "[[source]]\nname = 'pypi'\nurl = 'https://default.invalid/simple'";
    let variables = [("FAKE_DEFAULT", "https://default.invalid/simple")];
    let job = rig.job(("Pipfile", pipfile), &variables, Access::default());
    assert_eq!(get(&job, "/pypi/simple/obscurelib/").await.status, 404);
}
