//! The keys by which an SSH server is recognised.

use std::path::PathBuf;

use aws_lc_rs::hmac;
use russh::keys::PublicKey;
use russh::keys::ssh_key::known_hosts::{HostPatterns, KnownHosts, Marker};

/// The keys that these files list for a server, but for those that they revoke.
pub fn keys(files: &[PathBuf], host: &str, port: u16) -> Vec<PublicKey> {
    let name = if port == 22 { host.to_lowercase() } else { format!("[{}]:{port}", host.to_lowercase()) };
    let texts: Vec<String> = files.iter().filter_map(|file| std::fs::read_to_string(file).ok()).collect();
    // As for ssh itself, a line that cannot be read does not spoil the others.
    let entries: Vec<_> = texts.iter().flat_map(|text| KnownHosts::new(text)).flatten().collect();
    let marked = |marker| entries.iter().filter(move |entry| entry.marker() == marker);
    let revoked =
        |key: &PublicKey| marked(Some(&Marker::Revoked)).any(|entry| entry.public_key().key_data() == key.key_data());
    let listed = marked(None).filter(|entry| covers(entry.host_patterns(), &name));
    listed.map(|entry| entry.public_key().clone()).filter(|key| !revoked(key)).collect()
}

fn covers(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            // Brackets go round a host with a port, and are no wildcard.
            let fits = |pattern: &str| {
                glob::Pattern::new(&pattern.to_lowercase().replace('[', "[[]")).is_ok_and(|glob| glob.matches(name))
            };
            patterns.iter().any(|pattern| fits(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
        }
    }
}
