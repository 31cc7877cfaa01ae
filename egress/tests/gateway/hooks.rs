//! Hooks that record every notice and question.

use std::sync::Mutex;

use async_trait::async_trait;
use rung_egress::{Ecosystem, EgressHooks, Notice, Rule};

/// Hooks that approve whatever has the text `yes` in its name.
#[derive(Default)]
pub struct RecordingHooks {
    pub yes: Option<&'static str>,
    pub notices: Mutex<Vec<Notice>>,
    pub questions: Mutex<Vec<String>>,
}

impl RecordingHooks {
    async fn answer(&self, question: String) -> bool {
        self.questions.lock().unwrap().push(question.clone());

        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        self.yes.is_some_and(|yes| question.contains(yes))
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.notices.lock().unwrap().clone()
    }

    pub fn questions(&self) -> Vec<String> {
        self.questions.lock().unwrap().clone()
    }
}

#[async_trait]
impl EgressHooks for RecordingHooks {
    fn notice(&self, notice: Notice) {
        self.notices.lock().unwrap().push(notice);
    }

    async fn may_connect(&self, rule: Rule) -> bool {
        self.answer(rule.to_string()).await
    }

    async fn may_install(&self, kind: Ecosystem, name: String) -> bool {
        self.answer(format!("{kind}:{name}")).await
    }
}
