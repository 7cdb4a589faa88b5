//! The stored form of a struct whose fields mostly have their defaults.

/// Encodes the struct as a number with a bit for each of the named fields, lowest first, and then the
/// fields whose bits are set. The others have their defaults. A new field goes at the end of the list.
/// It is decoded straight into a box, since it is large to move.
macro_rules! sparse {
    ($name:ident: $($field:ident),*) => {
        const _: () = {
            use serde::de::{self, SeqAccess};
            use serde::ser::SerializeTuple;

            const MOST: usize = 1 + [$(stringify!($field)),*].len();

            fn is_set<T: Default + PartialEq>(field: &T) -> bool {
                *field != T::default()
            }

            fn next<'de, T: serde::Deserialize<'de>, A: SeqAccess<'de>>(parts: &mut A) -> Result<T, A::Error> {
                parts.next_element()?.ok_or_else(|| de::Error::custom("a field is missing"))
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    // This fails to compile if the list leaves a field out.
                    let Self { $($field),* } = self;
                    let mut bits = [$(is_set($field)),*].iter().rfold(0u64, |bits, &set| bits << 1 | u64::from(set));
                    let mut parts = serializer.serialize_tuple(1 + bits.count_ones() as usize)?;
                    parts.serialize_element(&bits)?;
                    $(if bits & 1 != 0 {
                        parts.serialize_element($field)?;
                    }
                    bits >>= 1;)*
                    debug_assert_eq!(bits, 0);
                    parts.end()
                }
            }

            struct Visitor;

            impl<'de> de::Visitor<'de> for Visitor {
                type Value = Box<$name>;

                fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str(stringify!($name))
                }

                #[inline]
                fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Box<$name>, A::Error> {
                    let (mut value, mut bits) = (Box::<$name>::default(), next::<u64, _>(&mut parts)?);
                    $(if bits & 1 != 0 {
                        value.$field = next(&mut parts)?;
                    }
                    bits >>= 1;)*
                    if bits == 0 { Ok(value) } else { Err(de::Error::custom("a field is unknown")) }
                }
            }

            impl<'de> serde::Deserialize<'de> for Box<$name> {
                #[inline]
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    deserializer.deserialize_tuple(MOST, Visitor)
                }
            }
        };
    };
}

pub(super) use sparse;
