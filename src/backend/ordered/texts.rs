//! Long text is stored apart from its record, as its bytes and a checksum.

use super::overlay::Overlay;
use super::{checksum, layout};
use crate::store::Value;
use crate::task::record::{Field, Record, Text};
use crate::{Json, Result, TaskId};

pub(super) fn read(overlay: &mut Overlay, wanted: &[(TaskId, Field)]) -> Result<Vec<Option<Json>>> {
    let keys: Vec<_> = wanted.iter().map(|&(id, field)| layout::text(id, field)).collect();
    let text = |value: Option<Value>| Some(Json::stored(str::from_utf8(checksum::verify(&value?)?).ok()?));
    let texts: Vec<_> = overlay.map.values(&keys)?.into_iter().map(text).collect();
    if let Some(map) = overlay.map.overlapping() {
        // A text is not lost if its task has been purged or changed since its record was read.
        map.confirm(wanted.iter().zip(&texts).filter(|(_, text)| text.is_none()).map(|(&(id, _), _)| id).collect())?;
    }
    Ok(texts)
}

/// Moves the record's text apart if it is longer than `longest`, and deletes any that it no longer points to.
#[inline]
pub(super) fn set_apart(overlay: &mut Overlay, record: &mut Record, longest: usize) {
    if record.note.apart == 0 && record.weight() <= longest {
        return;
    }
    for field in Field::ALL {
        match record.text(field) {
            Some(Text::Apart { .. }) => {}
            Some(Text::Here(json)) if json.len() > longest => {
                let text = json.as_str().as_bytes();
                let len = text.len();
                let value = Value::from_vec([text, &checksum::of(text)].concat());
                overlay.written.insert(layout::text(record.id, field), Some(value));
                record.set_text(field, Text::Apart { len });
            }
            _ => delete(overlay, record, field),
        }
    }
    record.note.apart = bits_apart(record);
}

#[inline]
pub(super) fn bits_apart(record: &Record) -> u8 {
    record.fields_apart().fold(0, |bits, field| bits | 1 << field as u8)
}

pub(super) fn delete_all(overlay: &mut Overlay, record: &Record) {
    Field::ALL.into_iter().for_each(|field| delete(overlay, record, field));
}

#[inline]
fn delete(overlay: &mut Overlay, record: &Record, field: Field) {
    if record.note.apart & 1 << field as u8 != 0 {
        overlay.written.insert(layout::text(record.id, field), None);
    }
}
