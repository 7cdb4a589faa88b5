//! Reads a [`Config`] from a serde source or from variables, one key at a time.
//!
//! No complaint quotes a value: a URL with its password may have been put under the wrong key.

use super::{Config, Hidden, service_links};
use crate::error::without_value;
use crate::{Durability, Error, Result};
use jiff::{Span, SpanRelativeTo};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use std::ffi::OsStr;
use std::fmt;
use std::time::Duration;

const PREFIX: &str = "TASKLOOM_";
/// It belongs to the command line, whose environment a program may share.
const BOARD_TOKEN: &str = "TASKLOOM_TOKEN";

type Reading<T> = std::result::Result<T, String>;
type Setter = fn(&mut Config, &Value) -> Reading<()>;

const KEYS: &[(&str, Setter)] = &[
    ("store", |config, value| location(value).map(|value| config.store = Some(value))),
    ("workers", |config, value| number(value).map(|value| config.workers = value)),
    ("pools", |config, value| pools(value).map(|value| config.pools = value)),
    ("durability", |config, value| durability(value).map(|value| config.durability = value)),
    ("lease", |config, value| duration(value).map(|value| config.lease = value)),
    ("max_queued", |config, value| optional(value, number).map(|value| config.max_queued = value)),
    ("retention", |config, value| optional(value, duration).map(|value| config.retention = value)),
    ("retention_completed", |config, value| age(value).map(|value| config.retention_completed = Some(value))),
    ("retention_failed", |config, value| age(value).map(|value| config.retention_failed = Some(value))),
    ("retention_cancelled", |config, value| age(value).map(|value| config.retention_cancelled = Some(value))),
    ("keep_finished", |config, value| number(value).map(|value| config.keep_finished = Some(value))),
    ("rest_after", |config, value| number(value).map(|value| config.rest_after = value)),
    ("rest_for", |config, value| duration(value).map(|value| config.rest_for = value)),
];

impl Config {
    /// Lays the process's `TASKLOOM_*` variables over these settings: `TASKLOOM_WORKERS` for `workers`,
    /// and so on. Nothing else in the library reads them.
    ///
    /// A variable with that prefix that names no setting is an error, except the command line's `TASKLOOM_TOKEN`
    /// and those that Kubernetes and Docker set for a service named `taskloom` or `taskloom-…`.
    pub fn with_env(self) -> Result<Self> {
        self.with_vars(std::env::vars_os())
    }

    /// Like [`with_env`](Self::with_env), with variables from elsewhere, such as a `.env` file.
    pub fn with_vars(mut self, vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Result<Self> {
        for (name, value) in vars {
            let name = name.as_ref().to_string_lossy();
            let value = value.as_ref();
            if !name.starts_with(PREFIX) || name == BOARD_TOKEN || service_links::is_link(&name, value) {
                continue;
            }
            let not_text = || Error::invalid(format!("bad value for {name:?}: it is not UTF-8"));
            let value = value.to_str().ok_or_else(not_text)?;
            self.set(&name, &value.into(), |key| format!("{PREFIX}{}", key.to_uppercase())).map_err(Error::invalid)?;
        }
        Ok(self)
    }

    /// `spell` gives the name that a key has in this source.
    fn set(&mut self, name: &str, value: &Value, spell: fn(&str) -> String) -> Reading<()> {
        let Some((_, set)) = KEYS.iter().find(|(key, _)| spell(key) == name) else {
            let known: Vec<_> = KEYS.iter().map(|(key, _)| spell(key)).collect();
            return Err(format!("there is no setting {name:?}; the settings are {}", known.join(", ")));
        };
        set(self, value).and_then(|()| Ok(self.check()?)).map_err(|why| format!("bad value for {name:?}: {why}"))
    }
}

/// `none` is for ever.
fn age(value: &Value) -> Reading<Duration> {
    optional(value, duration).map(|age| age.unwrap_or(Duration::MAX))
}

fn location(value: &Value) -> Reading<Hidden> {
    let text = value.as_str().filter(|text| !text.is_empty());
    Ok(Hidden(text.ok_or("expected a path, a URL or \":memory:\"")?.into()))
}

/// Digits in a string count too, since a variable can hold nothing else.
fn number<T: TryFrom<u64>>(value: &Value) -> Reading<T> {
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok()).ok_or("expected a whole number, 0 or more")?;
    T::try_from(number).map_err(|_| "the number is too large".into())
}

/// JSON in a string counts too, since a variable can hold nothing else.
fn pools(value: &Value) -> Reading<super::pools::ReservedPools> {
    let pools = value.as_str().map_or_else(|| Deserialize::deserialize(value), serde_json::from_str);
    pools.map_err(|_| r#"expected a table of pools by name, like {"mail": {"workers": 2, "kinds": ["email"]}}"#.into())
}

fn durability(value: &Value) -> Reading<Durability> {
    Durability::deserialize(value).map_err(without_value)
}

/// A day is 24 hours. Months and years have no fixed length, and are refused.
fn duration(value: &Value) -> Reading<Duration> {
    let span = value.as_str().and_then(|text| text.parse::<Span>().ok());
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    let duration = signed.and_then(|signed| signed.try_into().ok());
    duration
        .ok_or_else(|| "expected a duration in units up to weeks, like \"500ms\", \"30s\", \"1h 30m\" or \"7d\"".into())
}

/// TOML and variables have no null, so `none` stands for it.
fn optional<T>(value: &Value, read: fn(&Value) -> Reading<T>) -> Reading<Option<T>> {
    if value.is_null() || value == "none" {
        return Ok(None);
    }
    read(value).map(Some).map_err(|why| format!("{why}, or \"none\""))
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        // Asked for a map, a format that finds a URL would quote it in its own error.
        deserializer.deserialize_any(Table)
    }
}

struct Table;

impl<'de> Visitor<'de> for Table {
    type Value = Config;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of taskloom settings")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> std::result::Result<Config, E> {
        Err(E::invalid_type(de::Unexpected::Other("string"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Config, A::Error> {
        let (mut config, mut seen) = (Config::default(), Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            if seen.contains(&key) {
                return Err(de::Error::custom(format_args!("the setting {key:?} is given twice")));
            }
            map.next_value_seed(Setting { config: &mut config, key: &key })?;
            seen.push(key);
        }
        Ok(config)
    }
}

/// Complains while the format is still at the value, so that its error points to the right line.
struct Setting<'a> {
    config: &'a mut Config,
    key: &'a str,
}

impl<'de> de::DeserializeSeed<'de> for Setting<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> std::result::Result<(), D::Error> {
        self.config.set(self.key, &Value::deserialize(deserializer)?, str::to_owned).map_err(de::Error::custom)
    }
}
