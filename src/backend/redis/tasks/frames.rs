//! A bundle's frames as the scripts find them, which is without regard to damage.

use crate::TaskId;
use crate::backend::ordered::bundle::{self, Bundle};
use crate::backend::remote::tasks::Found;

/// Adds what a bundle has of these tasks, which are in order.
pub(super) fn find(stored: &[u8], ids: &[TaskId], found: &mut Vec<Found>) {
    let mut frames: [&[u8]; bundle::SIZE] = Default::default();
    let mut rest = stored;
    while let Some(&[slot, len @ ..]) = rest.first_chunk::<{ bundle::HEADER }>() {
        let len = (u32::from_le_bytes(len) as usize).saturating_add(bundle::HEADER).min(rest.len());
        if let Some(frame) = frames.get_mut(usize::from(slot)).filter(|frame| frame.is_empty()) {
            *frame = &rest[..len];
        }
        rest = &rest[len..];
    }
    let start = found.len();
    found.extend(ids.iter().map(|&id| Found { id, frame: frames[bundle::slot_of(id)].to_vec(), loaded: None }));
    Bundle(stored).read(ids, &mut |loaded| {
        if let Some(found) = found[start..].iter_mut().find(|found| found.id == loaded.id()) {
            found.loaded = Some(loaded);
        }
    });
}
