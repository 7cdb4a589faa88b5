//! Finds what would be written as JSON without complaint, and could never be read back.
//!
//! That is NaN and infinity anywhere. Inside a `#[serde(tag)]` enum, which serde decodes through a buffer, it is
//! also a 128-bit integer, an integer as a map's key, and JSON text with a number beyond 64 bits. An untagged
//! enum or a flattened field has the same limits, but a serializer sees no sign of either.

use super::buffered;
use serde::ser::{self, Serialize};
use serde_json::Error;
use std::any::type_name;

type Checked = Result<(), Error>;

/// Where in the value the walk is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// In a value that need not decode as its own type, so that tags do not matter.
    Untyped,
    Plain,
    Tagged,
    TaggedKey,
    /// The text of a raw value in a tagged enum.
    TaggedText,
}

pub(super) fn check<T: Serialize + ?Sized>(value: &T, place: Place) -> Checked {
    value.serialize(Walk { place, type_name: type_name::<T>(), struct_name: "", has_fields: false })
}

/// The serializer of one value, and then of its members.
struct Walk {
    place: Place,
    type_name: &'static str,
    struct_name: &'static str,
    has_fields: bool,
}

impl Walk {
    /// Derived code writes a tag as the first field, and as a bare `str`, which no real field is.
    fn note_field<T: Serialize + ?Sized>(&mut self, value: &T) {
        let may_be_tag = self.place == Place::Plain && !self.has_fields && type_name::<T>() == type_name::<str>();
        if may_be_tag && !self.is_own_name(value) {
            self.place = Place::Tagged;
        }
        self.has_fields = true;
    }

    /// A struct can have a tag too, which is its name. It is decoded without a buffer.
    fn is_own_name<T: Serialize + ?Sized>(&self, tag: &T) -> bool {
        let mut words = self.type_name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        serde_json::to_value(tag).is_ok_and(|tag| tag == self.struct_name) && words.any(|word| word == self.struct_name)
    }

    fn wide_integer(&self) -> Checked {
        match self.place {
            Place::Untyped | Place::Plain => Ok(()),
            _ => Err(unreadable("a 128-bit integer")),
        }
    }
}

fn unreadable(what: &str) -> Error {
    ser::Error::custom(format_args!(
        "serde cannot read {what} back from inside a #[serde(tag)] enum; give the enum a `content` too, or use a string"
    ))
}

macro_rules! accept {
    ($($method:ident($($arg:ty),*))*) => {$(
        fn $method(self $(, _: $arg)*) -> Checked {
            Ok(())
        }
    )*};
}

/// JSON quotes these when they are keys, and the buffer does not unquote them.
macro_rules! accept_unless_key {
    ($($method:ident($arg:ty))*) => {$(
        fn $method(self, _: $arg) -> Checked {
            if self.place == Place::TaggedKey { Err(unreadable("a map's key that is no string")) } else { Ok(()) }
        }
    )*};
}

macro_rules! open {
    ($($method:ident($($arg:ty),*))*) => {$(
        fn $method(self $(, _: $arg)*) -> Result<Self, Error> {
            Ok(self)
        }
    )*};
}

macro_rules! descend {
    ($($method:ident($($arg:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $arg,)* value: &T) -> Checked {
            check(value, self.place)
        }
    )*};
}

impl ser::Serializer for Walk {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, value: f32) -> Checked {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Checked {
        if value.is_finite() { Ok(()) } else { Err(ser::Error::custom(format_args!("JSON has no {value}"))) }
    }

    fn serialize_i128(self, _: i128) -> Checked {
        self.wide_integer()
    }

    fn serialize_u128(self, _: u128) -> Checked {
        self.wide_integer()
    }

    fn serialize_str(self, text: &str) -> Checked {
        if self.place == Place::TaggedText && !buffered::survives(text) {
            return Err(unreadable("JSON with a number beyond 64 bits"));
        }
        Ok(())
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Self, Error> {
        let is_tagged_text = self.place == Place::Tagged && name.ends_with("::RawValue");
        let place = if is_tagged_text { Place::TaggedText } else { self.place };
        Ok(Self { place, struct_name: name, ..self })
    }

    accept! {
        serialize_char(char) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(&'static str)
        serialize_unit_variant(&'static str, u32, &'static str)
    }

    accept_unless_key! {
        serialize_bool(bool)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    open! {
        serialize_seq(Option<usize>)
        serialize_tuple(usize)
        serialize_tuple_struct(&'static str, usize)
        serialize_tuple_variant(&'static str, u32, &'static str, usize)
        serialize_map(Option<usize>)
        serialize_struct_variant(&'static str, u32, &'static str, usize)
    }

    descend! {
        serialize_some()
        serialize_newtype_struct(&'static str)
        serialize_newtype_variant(&'static str, u32, &'static str)
    }
}

impl ser::SerializeStruct for Walk {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, _: &'static str, value: &T) -> Checked {
        self.note_field(value);
        check(value, self.place)
    }

    fn end(self) -> Checked {
        Ok(())
    }
}

impl ser::SerializeMap for Walk {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Checked {
        check(key, if self.place == Place::Tagged { Place::TaggedKey } else { self.place })
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Checked {
        self.note_field(value);
        check(value, self.place)
    }

    fn end(self) -> Checked {
        Ok(())
    }
}

macro_rules! compound {
    ($($name:ident: $method:ident($($arg:ty),*))*) => {$(
        impl ser::$name for Walk {
            type Ok = ();
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $arg,)* value: &T) -> Checked {
                check(value, self.place)
            }

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}

compound! {
    SerializeSeq: serialize_element()
    SerializeTuple: serialize_element()
    SerializeTupleStruct: serialize_field()
    SerializeTupleVariant: serialize_field()
    SerializeStructVariant: serialize_field(&'static str)
}
