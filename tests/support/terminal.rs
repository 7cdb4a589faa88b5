//! A real terminal for a program under test.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;

/// The person's side of a terminal.
pub struct Terminal(pub File);

impl Terminal {
    /// Also gives the program's side.
    pub fn open() -> (Self, OwnedFd) {
        let pty = nix::pty::openpty(None, None).unwrap();
        (Self(pty.master.into()), pty.slave)
    }

    /// Reads until this text has been shown.
    #[track_caller]
    pub fn expect(&self, text: &'static str) {
        let (mut screen, (found, heard)) = (self.0.try_clone().unwrap(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let (mut shown, mut byte) = (Vec::new(), [0]);
            while screen.read_exact(&mut byte).is_ok() {
                shown.extend(byte);
                if shown.ends_with(text.as_bytes()) {
                    return found.send(()).unwrap_or_default();
                }
            }
        });
        assert!(heard.recv_timeout(crate::process::PATIENCE).is_ok(), "the terminal never showed {text:?}");
    }
}
