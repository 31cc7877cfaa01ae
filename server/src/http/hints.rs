//! The scheduler's hints name the command's options. Over HTTP they name a request's fields.

const SETTINGS: [&str; 18] = [
    "allow-net",
    "approve",
    "apt",
    "cpu-time",
    "cpus",
    "disk",
    "env",
    "idle-timeout",
    "lifetime",
    "max-output",
    "memory",
    "npm",
    "packages",
    "pids",
    "pip",
    "template",
    "tier",
    "timeout",
];

pub fn reword(hint: &str) -> String {
    let mut parts = hint.split("--");
    let mut reworded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_lowercase() && c != '-').unwrap_or(part.len());
        reworded += &match part.split_at(end) {
            ("file", rest) => format!("files{rest}"),
            (name, rest) if SETTINGS.contains(&name) => {
                format!("policy.{}{rest}", name.replace('-', "_"))
            }
            _ => format!("--{part}"),
        };
    }
    reworded
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_a_request_can_set_is_renamed() {
        let hint = super::reword("raise --max-output, or use --tier auto (--inodes) --");
        assert_eq!(hint, "raise policy.max_output, or use policy.tier auto (--inodes) --");
    }
}
