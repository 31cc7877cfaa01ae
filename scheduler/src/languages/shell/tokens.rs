//! A shell script's words and operators, as far as they can be told without running it.
//!
//! The script is hostile and this is the parent, so there is one pass and no recursion.

/// The deepest nesting of quotes and substitutions that is followed.
const MAX_DEPTH: usize = 32;
/// The operators, each before any that it starts with.
const OPERATORS: [&str; 18] = [
    "<<<", "<<-", "&>>", "&&", "||", "|&", "<<", ">>", "<&", ">&", "&>", ">|", "<", ">", "|", "&",
    ";", "\n",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A word as it is written. One that has a command substitution comes in pieces.
    Word(&'a str),
    /// What ends a command, such as `;`, `&&` or a new line.
    Separator(&'static str),
    /// What takes the next word as a file, a descriptor or the end of a here-document.
    Redirection,
    /// The start of a subshell or a command substitution, and its end.
    Open,
    Close,
}

/// Gives a script's tokens, and ends early at whatever it cannot follow.
pub struct Tokens<'a> {
    rest: &'a str,
    /// For each open parenthesis, whether it is between double quotes.
    enclosing: Vec<bool>,
    is_quoted: bool,
    awaits_delimiter: bool,
    /// What ends each here-document that starts on the next line.
    delimiters: Vec<String>,
}

impl<'a> Tokens<'a> {
    pub fn new(script: &'a str) -> Self {
        Self {
            rest: script,
            enclosing: Vec::new(),
            is_quoted: false,
            awaits_delimiter: false,
            delimiters: Vec::new(),
        }
    }

    fn take(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).inspect(|rest| self.rest = rest).is_some()
    }

    fn skip_blanks(&mut self) {
        while self.take(" ") || self.take("\t") || self.take("\\\n") {}
        if self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        }
    }

    fn skip_documents(&mut self) -> Option<()> {
        for delimiter in std::mem::take(&mut self.delimiters) {
            loop {
                let (line, rest) = self.rest.split_once('\n')?;
                self.rest = rest;
                if line.trim_start_matches('\t') == delimiter {
                    break;
                }
            }
        }
        Some(())
    }

    fn operator(&mut self, operator: &'static str) -> Option<Token<'a>> {
        if operator.contains(['<', '>']) {
            self.awaits_delimiter = matches!(operator, "<<" | "<<-");
            return Some(Token::Redirection);
        }
        if operator == "\n" {
            self.skip_documents()?;
        }
        Some(Token::Separator(operator))
    }

    fn word(&mut self) -> Option<Token<'a>> {
        let start = self.rest;
        while let Some(next) = self.rest.chars().next() {
            let ends_word = !self.is_quoted && " \t\n;&|<>()".contains(next);
            if self.take("$((") {
                self.skip_past("))")?;
            } else if ends_word || self.rest.starts_with("$(") {
                break;
            } else if self.take("${") {
                self.skip_past("}")?;
            } else if self.take("`") {
                self.skip_past("`")?;
            } else if !self.is_quoted && self.take("'") {
                self.skip_past("'")?;
            } else if self.take("\"") {
                self.is_quoted = !self.is_quoted;
            } else {
                self.take("\\");
                self.rest = &self.rest[self.rest.chars().next()?.len_utf8()..];
            }
        }
        let word = &start[..start.len() - self.rest.len()];
        // A function may take a program's name, and an array's words are no command.
        if self.rest.starts_with('(') || self.rest.starts_with(" ()") {
            return None;
        }
        if std::mem::take(&mut self.awaits_delimiter) {
            self.delimiters.push(word.replace(['\'', '"', '\\'], ""));
        }
        Some(Token::Word(word))
    }

    fn skip_past(&mut self, end: &str) -> Option<()> {
        self.rest = self.rest.split_once(end)?.1;
        Some(())
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        if !self.is_quoted {
            self.skip_blanks();
        }
        if self.rest.is_empty() || self.enclosing.len() > MAX_DEPTH {
            return None;
        }
        if !self.is_quoted && self.take("((") {
            self.skip_past("))")?;
            return Some(Token::Word("(("));
        }
        let is_substitution = !self.rest.starts_with("$((") && self.take("$(");
        if is_substitution || (!self.is_quoted && ["(", "<(", ">("].iter().any(|it| self.take(it)))
        {
            self.enclosing.push(std::mem::take(&mut self.is_quoted));
            return Some(Token::Open);
        }
        if self.is_quoted {
            return self.word();
        }
        if self.take(")") {
            self.is_quoted = self.enclosing.pop()?;
            return Some(Token::Close);
        }
        match OPERATORS.into_iter().find(|operator| self.take(operator)) {
            Some(operator) => self.operator(operator),
            None => self.word(),
        }
    }
}
