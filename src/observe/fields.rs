//! What a log line says of a task, and the escaping that keeps users' text from forging a line.

use crate::{Json, TaskRecord};
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::fmt;

/// A named value is cut at this many characters.
const LONGEST_VALUE: usize = 256;

/// What the user has asked to see of a task.
#[derive(Clone, Debug, Default)]
pub(super) struct Named {
    pub meta: Vec<&'static str>,
    pub payload: Vec<&'static str>,
}

/// Pairs for `slog`, which display as ` key=value` each for `log`.
#[derive(Clone)]
pub(super) struct Fields(Vec<(&'static str, Value)>);

#[derive(Clone)]
enum Value {
    Number(u64),
    Text(String),
}

impl Fields {
    pub fn of(task: &TaskRecord, named: &Named) -> Self {
        let mut fields = Self(Vec::with_capacity(4 + named.meta.len() + named.payload.len()));
        fields.text("task", task.id());
        fields.text("kind", task.kind());
        fields.0.push(("attempt", Value::Number(task.attempt().into())));
        if let Some(parent) = task.parent() {
            fields.text("parent", parent);
        }
        let found = |&name| Some((name, Value::Text(cut(task.meta(name)?.into()))));
        fields.0.extend(named.meta.iter().filter_map(found));
        let found = |&key| Some((key, Value::Text(payload_value(task.input_json(), key)?)));
        fields.0.extend(named.payload.iter().filter(|_| !task.is_secret()).filter_map(found));
        fields
    }

    pub fn text(&mut self, key: &'static str, text: impl fmt::Display) {
        self.0.push((key, Value::Text(text.to_string())));
    }
}

/// The value at a dotted path through nested objects: a string's own text, or else its JSON.
fn payload_value(input: &Json, path: &str) -> Option<String> {
    let json = path.split('.').try_fold(input.as_str(), |json, key| {
        serde_json::from_str::<HashMap<String, &RawValue>>(json).ok()?.remove(key).map(RawValue::get)
    })?;
    let text = serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
    Some(cut(text))
}

fn cut(text: String) -> String {
    text.char_indices().nth(LONGEST_VALUE).map(|(end, _)| format!("{}…", &text[..end])).unwrap_or(text)
}

/// Writes ` key=value`, with the value quoted and escaped unless it is one plain word.
pub(super) fn write_pair(out: &mut impl fmt::Write, key: &str, value: &str) -> fmt::Result {
    let plain =
        !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:/@".contains(&byte));
    if plain { write!(out, " {key}={value}") } else { write!(out, " {key}={value:?}") }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(key, value)| match value {
            Value::Number(number) => write!(f, " {key}={number}"),
            Value::Text(text) => write_pair(f, key, text),
        })
    }
}

/// Text is escaped here too, since a drain for terminals writes what it is given.
#[allow(clippy::useless_conversion, reason = "with the feature dynamic-keys, a key is no &str")]
impl slog::KV for Fields {
    fn serialize(&self, _: &slog::Record<'_>, out: &mut dyn slog::Serializer) -> slog::Result {
        // slog lists pairs last first.
        self.0.iter().rev().try_for_each(|(key, value)| match value {
            Value::Number(number) => out.emit_u64(slog::Key::from(*key), *number),
            Value::Text(text) => {
                let quoted = format!("{text:?}");
                out.emit_str(slog::Key::from(*key), &quoted[1..quoted.len() - 1])
            }
        })
    }
}
