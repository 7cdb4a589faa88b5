//! Reads JSON text from any deserializer, and so also from serde's own buffer.
//!
//! Serde buffers a tagged or untagged enum, and a flattened field, before it decodes them. The original
//! text is gone by then, so it is written again, with its keys in their order.

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;
use std::fmt;

pub(super) fn raw_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<RawValue>, D::Error> {
    Box::deserialize(AnySource(deserializer))
}

/// Whether this text would be read back from the buffer.
pub(super) fn survives(text: &str) -> bool {
    serde_json::from_str::<Rewritten>(text).is_ok()
}

/// A `RawValue` asks for a newtype with a special name. `serde_json` answers with a map that holds the text,
/// and any other deserializer with the newtype's content.
struct AnySource<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for AnySource<D> {
    type Error = D::Error;

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, raw: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, EitherAnswer { name, raw })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct EitherAnswer<V> {
    name: &'static str,
    raw: V,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for EitherAnswer<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.raw.visit_map(map)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, content: D) -> Result<V::Value, D::Error> {
        let Rewritten(text) = Rewritten::deserialize(content)?;
        let text = unflattened(&text, self.name).unwrap_or(text);
        let mut source = serde_json::Deserializer::from_reader(text.as_bytes());
        source.deserialize_newtype_struct(self.name, self.raw).map_err(de::Error::custom)
    }
}

/// A raw value that is itself flattened is written as one field, with the special name and the text as a string.
fn unflattened(object: &str, name: &str) -> Option<String> {
    let string = object.strip_prefix("{\"")?.strip_prefix(name)?.strip_prefix("\":")?.strip_suffix('}')?;
    serde_json::from_str(string).ok()
}

/// Any value, as compact JSON.
struct Rewritten(String);

impl Rewritten {
    fn scalar(value: impl Into<Value>) -> Self {
        Self(value.into().to_string())
    }
}

impl<'de> Deserialize<'de> for Rewritten {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Rewriter)
    }
}

struct Rewriter;

impl<'de> Visitor<'de> for Rewriter {
    type Value = Rewritten;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any valid JSON value")
    }

    fn visit_unit<E>(self) -> Result<Rewritten, E> {
        Ok(Rewritten::scalar(()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Rewritten, E> {
        Ok(Rewritten::scalar(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Rewritten, E> {
        Ok(Rewritten::scalar(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Rewritten, E> {
        Ok(Rewritten::scalar(value))
    }

    /// An integer that is too wide arrives as a float, which cannot be told from one that was written so.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Rewritten, E> {
        if value > i64::MIN as f64 && value < u64::MAX as f64 {
            return Ok(Rewritten::scalar(value));
        }
        Err(E::custom("a number beyond 64 bits loses digits in a tagged or untagged enum, or a flattened field"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Rewritten, E> {
        Ok(Rewritten::scalar(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<Rewritten, A::Error> {
        let mut items = Vec::new();
        while let Some(Rewritten(item)) = array.next_element()? {
            items.push(item);
        }
        Ok(Rewritten(format!("[{}]", items.join(","))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Rewritten, A::Error> {
        let mut members = Vec::new();
        while let Some((key, Rewritten(value))) = object.next_entry::<String, _>()? {
            members.push(format!("{}:{value}", Value::from(key)));
        }
        Ok(Rewritten(format!("{{{}}}", members.join(","))))
    }
}
