//! Reading and writing git's files of settings, whose syntax `git help config` sets out.

use std::ops::Range;

/// The most settings in one file. No real file has so many, and this bounds the work that a job's
/// file can cause.
const MAX_SETTINGS: usize = 100_000;
/// The most bytes of section names in one file, counted once for each setting.
const MAX_HEADERS: usize = 16 << 20;
/// The longest name of a section or subsection.
const MAX_NAME: usize = 4096;

/// One variable and its value.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting {
    /// The section's name, in lower case.
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    /// The variable's name, in lower case.
    pub name: String,
    /// The value, or `None` for a bare name, which means true.
    pub value: Option<Vec<u8>>,
}

impl Setting {
    pub fn key(&self) -> (&str, &str) {
        (&self.section, &self.name)
    }

    pub fn bytes(&self) -> &[u8] {
        self.value.as_deref().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Config {
    pub settings: Vec<Setting>,
    /// The range of each setting in the text, with the blanks before it and the end of its line.
    pub spans: Vec<Range<usize>>,
    pub comments: Vec<Range<usize>>,
    /// Whether the settings end early, at something that git would refuse.
    pub is_malformed: bool,
}

impl Config {
    pub fn parse(text: &[u8]) -> Self {
        let at = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        let mut parser = Parser { text, at, config: Self::default() };
        parser.config.is_malformed = parser.file().is_none();
        parser.config
    }
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    config: Config,
}

impl Parser<'_> {
    /// Returns the next byte. The end of the text reads as the end of a line.
    fn next(&mut self) -> u8 {
        if self.text[self.at..].starts_with(b"\r\n") {
            self.at += 1;
        }
        let Some(byte) = self.text.get(self.at) else { return b'\n' };
        self.at += 1;
        *byte
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &[u8] {
        let start = self.at;
        self.at += self.text[start..].iter().take_while(|byte| is_wanted(**byte)).count();
        &self.text[start..self.at]
    }

    fn blanks(&mut self) {
        self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'));
    }

    fn word(&mut self, has_dots: bool) -> String {
        let is_wanted =
            |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || (has_dots && byte == b'.');
        String::from_utf8_lossy(self.take_while(is_wanted)).to_ascii_lowercase()
    }

    fn comment(&mut self) {
        let start = self.at;
        self.take_while(|byte| byte != b'\n');
        self.config.comments.push(start..self.at);
    }

    fn file(&mut self) -> Option<()> {
        let mut header: Option<(String, Option<Vec<u8>>)> = None;
        let mut room = MAX_HEADERS;
        while self.at < self.text.len() {
            if self.config.settings.len() + self.config.comments.len() > MAX_SETTINGS {
                return None;
            }
            let start = self.at;
            self.blanks();
            if self.text.get(self.at).is_some_and(u8::is_ascii_alphabetic) {
                let (section, subsection) = header.clone()?;
                room = room.checked_sub(section.len() + subsection.as_ref().map_or(0, Vec::len))?;
                let name = self.word(false);
                self.blanks();
                let value = match self.next() {
                    b'\n' => None,
                    b'=' => Some(self.value()?),
                    _ => return None,
                };
                self.config.settings.push(Setting { section, subsection, name, value });
                self.config.spans.push(start..self.at);
                continue;
            }
            match self.next() {
                b'\n' => {}
                b'#' | b';' => self.comment(),
                b'[' => header = Some(self.header()?),
                _ => return None,
            }
        }
        Some(())
    }

    fn header(&mut self) -> Option<(String, Option<Vec<u8>>)> {
        let word = Some(self.word(true)).filter(|word| (1..MAX_NAME).contains(&word.len()))?;
        let (section, mut subsection) = match word.split_once('.') {
            Some((section, rest)) => (section.to_owned(), Some(rest.as_bytes().to_vec())),
            None => (word, None),
        };
        self.blanks();
        match self.next() {
            b']' => return Some((section, subsection)),
            b'"' => {}
            _ => return None,
        }
        let name = subsection.get_or_insert_default();
        if !name.is_empty() {
            name.push(b'.');
        }
        loop {
            let byte = match self.next() {
                b'"' => break,
                b'\\' => self.next(),
                byte => byte,
            };
            if matches!(byte, b'\n' | 0) || name.len() > MAX_NAME {
                return None;
            }
            name.push(byte);
        }
        (self.next() == b']').then_some((section, subsection))
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        // The length without the blanks at the end.
        let mut length = 0;
        let mut is_quoted = false;
        loop {
            match self.next() {
                b'\n' if is_quoted => return None,
                b'\n' => break,
                0 => return None,
                b' ' | b'\t' | b'\r' if !is_quoted && value.is_empty() => continue,
                blank @ (b' ' | b'\t' | b'\r') if !is_quoted => {
                    value.push(blank);
                    continue;
                }
                b'#' | b';' if !is_quoted => {
                    self.comment();
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    b'n' => value.push(b'\n'),
                    byte @ (b'\\' | b'"') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            length = value.len();
        }
        value.truncate(length);
        Some(value)
    }
}

/// Returns the text of a file with these settings, laid out as git lays it out.
pub fn render<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Vec<u8> {
    let mut text = Vec::new();
    let mut header = None;
    for Setting { section, subsection, name, value } in settings {
        if header.replace((section, subsection)) != Some((section, subsection)) {
            text.push(b'[');
            text.extend(section.as_bytes());
            if let Some(subsection) = subsection {
                text.extend(b" \"");
                escape(subsection, &mut text);
                text.push(b'"');
            }
            text.extend(b"]\n");
        }
        text.push(b'\t');
        text.extend(name.as_bytes());
        if let Some(value) = value {
            let needs_quotes = value.trim_ascii().len() < value.len()
                || value.iter().any(|byte| b"#;\r".contains(byte));
            let quote = if needs_quotes { "\"" } else { "" };
            text.extend(b" = ");
            text.extend(quote.as_bytes());
            escape(value, &mut text);
            text.extend(quote.as_bytes());
        }
        text.push(b'\n');
    }
    text
}

fn escape(bytes: &[u8], text: &mut Vec<u8>) {
    for byte in bytes {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'"' | b'\\' => text.extend([b'\\', *byte]),
            _ => text.push(*byte),
        }
    }
}
