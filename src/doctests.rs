//! Compiles and runs the code blocks of the manual.

#[doc = include_str!("../docs/channels.md")]
mod channels {}
