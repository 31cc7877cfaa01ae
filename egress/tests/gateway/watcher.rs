//! An overseer that keeps what it is told and asked.

use std::pin::Pin;
use std::sync::Mutex;

use rung_egress::{Ecosystem, EgressHooks, Notice, Rule};

/// Says yes to whatever has `yes` in its name.
#[derive(Default)]
pub struct Watcher {
    pub yes: Option<&'static str>,
    pub notices: Mutex<Vec<Notice>>,
    pub questions: Mutex<Vec<String>>,
}

impl Watcher {
    fn answer(&self, question: String) -> Pin<Box<dyn Future<Output = bool> + Send + '_>> {
        self.questions.lock().unwrap().push(question.clone());
        Box::pin(async move {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
            self.yes.is_some_and(|yes| question.contains(yes))
        })
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.notices.lock().unwrap().clone()
    }

    pub fn questions(&self) -> Vec<String> {
        self.questions.lock().unwrap().clone()
    }
}

impl EgressHooks for Watcher {
    fn notice(&self, notice: Notice) {
        self.notices.lock().unwrap().push(notice);
    }

    fn may_connect(&self, rule: Rule) -> Pin<Box<dyn Future<Output = bool> + Send + '_>> {
        self.answer(rule.to_string())
    }

    fn may_install(
        &self,
        kind: Ecosystem,
        name: String,
    ) -> Pin<Box<dyn Future<Output = bool> + Send + '_>> {
        self.answer(format!("{kind}:{name}"))
    }
}
