//! The ways in which stored bytes go bad.

use fastrand::Rng;

/// A copy of the bytes that differs from them.
pub(crate) fn mutate(original: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    while bytes == original {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(1..16));
        match rng.u8(..8) {
            0..=2 => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
            3 => rng.fill(&mut bytes[start..end]),
            4 => bytes[start..end].fill([0, u8::MAX][rng.usize(..2)]),
            5 => bytes.truncate(start),
            6 => drop(bytes.drain(start..end)),
            // The largest number that a varint holds, in the place of a small one.
            _ => drop(bytes.splice(start..end.min(start + 1), [0xFF; 9].into_iter().chain([1]))),
        }
    }
    bytes
}
