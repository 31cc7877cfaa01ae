//! Restarts one of the session's interpreters.

use rung_api::{Error, Language, Result};
use rung_scheduler::ContextId;
use serde::Deserialize;

use super::ToolRun;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RestartArguments {
    language: Option<String>,
}

impl ToolRun<'_> {
    pub async fn restart(&mut self, arguments: RestartArguments) -> Result<()> {
        let language = arguments.language.map_or(Ok(Language::Python), |name| name.parse());
        let Ok(language @ (Language::Python | Language::JavaScript | Language::TypeScript)) =
            language
        else {
            return Err(Error::denied("`language` must be python, js or ts"));
        };
        let context = ContextId::default_for(language);
        self.session.admit().await?.restart_context(&context).await?;
        self.answer.note(format!(
            "The {context} interpreter was restarted, so its variables are gone. Files and \
             installed packages remain."
        ));
        Ok(())
    }
}
