//! Edits to a source that keep every line where it is.

use std::ops::Range;

use oxc_span::Span;

pub struct Text<'a> {
    source: &'a str,
    blanked: Vec<u8>,
    insertions: Vec<(u32, String)>,
}

impl<'a> Text<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, blanked: source.into(), insertions: Vec::new() }
    }

    pub fn slice(&self, start: u32, end: u32) -> &'a str {
        self.source.get(start as usize..end as usize).unwrap_or_default()
    }

    pub fn line_of(&self, at: u32) -> usize {
        1 + self.source.bytes().take(at as usize).filter(|byte| *byte == b'\n').count()
    }

    /// Turns all but line breaks into spaces.
    pub fn blank(&mut self, start: u32, end: u32) {
        let bytes = self.blanked.get_mut(start as usize..end as usize).unwrap_or_default();
        for byte in bytes.iter_mut().filter(|byte| !b"\r\n".contains(byte)) {
            *byte = b' ';
        }
    }

    /// Inserts `text`. Insertions at one place keep their order.
    pub fn insert(&mut self, at: u32, text: impl Into<String>) {
        self.insertions.push((at, text.into()));
    }

    pub fn replace(&mut self, start: u32, end: u32, text: impl Into<String>) {
        self.blank(start, end);
        self.insert(start, text);
    }

    /// Takes a statement or a member out, and keeps its neighbours from joining.
    pub fn remove(&mut self, span: Span) {
        self.replace(span.start, span.end, ";");
    }

    /// Keeps what ended in a type from running on into the next line.
    pub fn close(&mut self, span: Span) {
        let last = (span.end as usize).saturating_sub(1);
        if self.blanked.get(last) != self.source.as_bytes().get(last) {
            self.insert(span.end, ";");
        }
    }

    /// Returns where the first token from `at` on starts.
    pub fn next_token(&self, at: u32) -> u32 {
        let mut rest = self.source.get(at as usize..).unwrap_or_default().trim_start();
        while let Some(end) = [("//", "\n"), ("/*", "*/")]
            .into_iter()
            .find_map(|(start, end)| rest.starts_with(start).then_some(end))
        {
            rest = rest[2..].split_once(end).unwrap_or_default().1.trim_start();
        }
        u32::try_from(self.source.len() - rest.len()).unwrap_or(u32::MAX)
    }

    /// Blanks the next token if it is `mark`.
    pub fn blank_next(&mut self, from: u32, mark: &str) {
        let at = self.next_token(from);
        if self.slice(at, at + 1) == mark {
            self.blank(at, at + 1);
        }
    }

    /// Blanks each of `words` between two places, and returns whether one came first.
    pub fn blank_words(&mut self, start: u32, end: u32, words: &[&str]) -> bool {
        let mut at = start;
        let mut was_first = false;
        for word in self.slice(start, end).split(|c: char| !c.is_ascii_alphabetic() && c.is_ascii())
        {
            let next = at + u32::try_from(word.len()).unwrap_or(0);
            if words.contains(&word) {
                self.blank(at, next);
                was_first |= at == start;
            }
            at = next + 1;
        }
        was_first
    }

    /// Takes a statement out, and returns it as it has been edited.
    pub fn cut(&mut self, span: Span) -> String {
        let is_inside = |(at, _): &mut (u32, String)| span.start < *at && *at < span.end;
        let inside = self.insertions.extract_if(.., is_inside).collect();
        let code = join(&self.blanked, span.start as usize..span.end as usize, inside);
        self.blank(span.start, span.end);
        self.blanked[span.start as usize] = b';';
        String::from_utf8_lossy(&code).into_owned()
    }

    pub fn finish(self) -> Vec<u8> {
        join(&self.blanked, 0..self.blanked.len(), self.insertions)
    }
}

fn join(text: &[u8], range: Range<usize>, mut insertions: Vec<(u32, String)>) -> Vec<u8> {
    insertions.sort_by_key(|(at, _)| *at);
    let mut code = Vec::with_capacity(range.len());
    let mut from = range.start;
    for (at, insertion) in &insertions {
        let at = range.end.min(*at as usize);
        code.extend(&text[from..at]);
        code.extend(insertion.as_bytes());
        from = at;
    }
    code.extend(&text[from..range.end]);
    code
}
