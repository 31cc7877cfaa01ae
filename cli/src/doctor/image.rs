//! The age of the Linux image, which gets Debian's security updates only when it is built.

use std::time::Duration;

use rung_api::{Error, Result};
use rung_image::ImageAge;
use rung_scheduler::Store;

use super::{Finding, Level};
use crate::console;

/// The age from which the image is likely to lack a security update that matters.
const OLD: Duration = Duration::from_secs(60 * 24 * 60 * 60);

/// Returns what there is to say of the image, once it has been built.
pub fn check(store: &Store) -> Option<Finding> {
    let age = ImageAge::find(store).map_err(Error::from).transpose()?;
    Some(Finding::new("image", age.and_then(|age| describe(age, store)), Level::Warning))
}

fn describe(age: ImageAge, store: &Store) -> Result<String> {
    let built = format!("built {}", console::ago(age.built));
    let rebuild = format!(
        "while no rung runs, delete root-* and kernel-* in {}, and run `rung setup`",
        store.entry_path("").display()
    );
    if !age.has_security_updates {
        let hint = format!("set RUNG_DEBIAN_SECURITY_MIRROR to a mirror of them; then, {rebuild}");
        return Err(Error::failed(format!("{built}, without Debian's security updates")).hint(hint));
    }
    if age.built.elapsed().is_ok_and(|elapsed| elapsed > OLD) {
        let message = format!("{built}, so it lacks Debian's security updates since then");
        return Err(Error::failed(message).hint(rebuild));
    }
    Ok(format!("{built}, with Debian's security updates"))
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn an_old_image_and_one_without_updates_are_warned_of() {
        let store = Store::at("/cache").unwrap();
        let describe = |days: u64, has_security_updates| {
            let built = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
            describe(ImageAge { built, has_security_updates }, &store)
        };
        assert_eq!(describe(3, true).unwrap(), "built 3 days ago, with Debian's security updates");
        let old = describe(90, true).unwrap_err();
        assert!(old.message.starts_with("built 90 days ago, so it lacks"), "{old}");
        assert!(old.hint.unwrap().to_string().contains("/cache/entries"));
        let hint = describe(3, false).unwrap_err().hint.unwrap().to_string();
        assert!(hint.contains("RUNG_DEBIAN_SECURITY_MIRROR"), "{hint}");
    }
}
