//! Recognises the variables that Kubernetes and Docker set for each service that a container can reach.
//!
//! They begin with the service's name, so those of `taskloom` or `taskloom-board` have our prefix.

use std::ffi::OsStr;

/// Whether the variable has one of their forms. No setting does.
pub(super) fn is_link(name: &str, value: &OsStr) -> bool {
    let words: Vec<&str> = name.split('_').collect();
    (1..words.len()).any(|service_words| follows_a_service(&words[service_words..], value))
}

fn follows_a_service(words: &[&str], value: &OsStr) -> bool {
    match words {
        ["SERVICE", "HOST"] | ["SERVICE", "PORT", ..] | ["PORT"] => true,
        ["PORT", port, "TCP" | "UDP" | "SCTP", ..] => port.parse::<u16>().is_ok(),
        // Docker passes on the linked container's own variables, and its name, like `/web/taskloom`.
        ["ENV", _, ..] => true,
        ["NAME"] => value.as_encoded_bytes().starts_with(b"/"),
        _ => false,
    }
}
