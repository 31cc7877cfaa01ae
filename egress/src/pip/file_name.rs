//! What the name of a wheel or a source archive says.

const SOURCE_ENDINGS: [&str; 5] = [".tar.gz", ".tgz", ".zip", ".tar.bz2", ".tar.xz"];

/// The parts of a file's name, as it spells them.
pub(super) struct FileName<'a> {
    pub project: &'a str,
    pub version: &'a str,
    /// A wheel's Python tag, such as `py3`. A source archive has none.
    pub python_tag: Option<&'a str>,
}

impl<'a> FileName<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        if let Some(stem) = name.strip_suffix(".whl") {
            let mut parts = stem.split('-');
            let project = parts.next()?;
            let version = parts.next()?;
            return Some(Self { project, version, python_tag: Some(parts.nth_back(2)?) });
        }
        let stem = SOURCE_ENDINGS.iter().find_map(|end| name.strip_suffix(end))?;
        // An old archive's project and version may both have hyphens.
        let starts_version = |at: &usize| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        let mut hyphens = stem.match_indices('-').map(|(at, _)| at).filter(starts_version);
        let is_dotted = |at: &usize| {
            stem[at + 1..].trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('.')
        };
        let at = hyphens.clone().find(is_dotted).or_else(|| hyphens.next_back())?;
        Some(Self { project: &stem[..at], version: &stem[at + 1..], python_tag: None })
    }
}

/// Returns a key that is equal for the spellings of one version, such as `1.0-beta` and `1b0`.
pub(super) fn version_key(version: &str) -> Vec<String> {
    let lower = version.to_ascii_lowercase();
    let mut words = Vec::<String>::new();
    for part in lower.trim_start_matches('v').split(['.', '-', '_']) {
        for word in part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let word = String::from_utf8_lossy(word);
            if !word.starts_with(|c: char| c.is_ascii_digit()) {
                drop_final_zeros(&mut words);
            }
            words.push(match &*word {
                "alpha" => "a".into(),
                "beta" => "b".into(),
                "c" | "pre" | "preview" => "rc".into(),
                "r" | "rev" => "post".into(),
                other => other.trim_start_matches('0').into(),
            });
        }
    }
    drop_final_zeros(&mut words);
    words
}

/// Drops the zeros at the end of `words`, in which a zero is empty.
fn drop_final_zeros(words: &mut Vec<String>) {
    while words.pop_if(|word| word.is_empty()).is_some() {}
}
