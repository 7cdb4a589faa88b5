//! Making text fit to print: nothing that a terminal would obey, and no password.

use std::fmt::Write;
use std::time::SystemTime;

/// Control characters, line separators, and the marks that reorder the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escaped(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut safe, c| {
        if is_unsafe(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
        safe
    })
}

/// The same JSON value, on one line. In valid JSON a raw line end or tab can only stand between tokens,
/// and any other unsafe character only inside a string.
pub fn json_line(json: &str) -> String {
    if json.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) {
        return json.into();
    }
    json.chars().fold(String::with_capacity(json.len()), |mut safe, c| {
        match c {
            '\n' | '\r' | '\t' => {}
            _ if is_unsafe(c) => drop(write!(safe, "\\u{:04x}", u32::from(c))),
            _ => safe.push(c),
        }
        safe
    })
}

/// Hides the credentials and the query of any URL that the program was given, wherever it was put.
pub fn without_secrets(mut message: String) -> String {
    for word in std::env::args_os().chain(std::env::var_os("TASKLOOM_STORE")) {
        let word = word.to_string_lossy();
        let Some((scheme, rest)) = word.split_once(':') else { continue };
        // A URL with a slash missing is taken for a path, and errors name paths.
        let names_a_server = ["postgres", "redis"].iter().any(|server| scheme.to_lowercase().contains(server));
        if !rest.starts_with("//") && !names_a_server {
            continue;
        }
        let rest = rest.trim_start_matches('/');
        let credentials = rest.rfind('@').map(|at| (&rest[..=at], "***@"));
        let query = rest.find('?').map(|at| (&rest[at..], "?***"));
        for (secret, mask) in credentials.into_iter().chain(query) {
            let quoted = format!("{secret:?}");
            message = message.replace(secret, mask).replace(&quoted[1..quoted.len() - 1], mask);
        }
    }
    message
}

/// In UTC, to the second.
pub fn time(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).map_or_else(|_| "9999-12-31T00:00:00Z".into(), |time| format!("{time:.0}"))
}

pub fn tasks(count: u64) -> String {
    format!("{count} task{}", if count == 1 { "" } else { "s" })
}
