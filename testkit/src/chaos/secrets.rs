//! Looks for secrets in what a run has left.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

/// The password or key of every sink that lets us choose one.
pub(super) const SECRET: &str = "Zq7xK2mVw9TbR4nYs6Lc";

/// Panics if a file in the folder, other than the job, holds a secret as it is or in Base64.
pub(super) fn assert_none_in(folder: &Path, secrets: &[String]) {
    let forms: Vec<String> = secrets.iter().flat_map(|secret| forms(secret)).collect();
    crate::corpus::walk(folder, &mut |path| {
        if path != folder.join("job.yaml") {
            let bytes = fs::read(path).unwrap();
            let found = forms.iter().find(|form| memchr::memmem::find(&bytes, form.as_bytes()).is_some());
            assert_eq!(found, None, "a secret is in {}", path.display());
        }
    });
}

/// Inside a longer text such as `user:password`, a secret's Base64 depends on where it starts.
fn forms(secret: &str) -> Vec<String> {
    let encoded = |rest: &[u8]| BASE64_STANDARD.encode(&rest[..rest.len() / 3 * 3]);
    (0..3).map(|start| encoded(&secret.as_bytes()[start..])).chain([secret.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::caught;

    #[test]
    fn a_secret_is_found_in_any_form_and_folder() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(".state")).unwrap();
        let is_found = |text: String| {
            fs::write(folder.path().join(".state/run"), text).unwrap();
            caught(|| assert_none_in(folder.path(), &[SECRET.to_owned()])).is_err()
        };
        assert!(!is_found("nothing".to_owned()) && is_found(format!("db://a:{SECRET}@host")));
        assert!(["a", "ab", "abc"].iter().all(|user| is_found(BASE64_STANDARD.encode(format!("{user}:{SECRET}")))));
    }
}
