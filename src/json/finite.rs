//! Finds the floats that JSON cannot carry.

use serde::ser::{self, Serialize};
use serde_json::Error;

type Checked = Result<(), Error>;

/// Fails if `value` holds a NaN or an infinity anywhere.
pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Checked {
    value.serialize(Finite)
}

struct Finite;

macro_rules! accept {
    ($($method:ident($($arg:ty),*) -> $out:ty = $value:expr;)*) => {$(
        fn $method(self $(, _: $arg)*) -> Result<$out, Error> {
            Ok($value)
        }
    )*};
    ($($method:ident($($arg:ty),*))*) => {
        accept! { $($method($($arg),*) -> () = ();)* }
    };
}

macro_rules! descend {
    ($($method:ident($($arg:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $(_: $arg,)* value: &T) -> Checked {
            check(value)
        }
    )*};
}

impl ser::Serializer for Finite {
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

    accept! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(&'static str)
        serialize_unit_variant(&'static str, u32, &'static str)
    }

    accept! {
        serialize_seq(Option<usize>) -> Self = Finite;
        serialize_tuple(usize) -> Self = Finite;
        serialize_tuple_struct(&'static str, usize) -> Self = Finite;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self = Finite;
        serialize_map(Option<usize>) -> Self = Finite;
        serialize_struct(&'static str, usize) -> Self = Finite;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self = Finite;
    }

    descend! {
        serialize_some()
        serialize_newtype_struct(&'static str)
        serialize_newtype_variant(&'static str, u32, &'static str)
    }
}

macro_rules! compound {
    ($($name:ident { $($method:ident($($arg:ty),*))* })*) => {$(
        impl ser::$name for Finite {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $arg,)* value: &T) -> Checked {
                check(value)
            })*

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
